package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid"
)

const (
	// coldLaps of large bodies make a log of 10 GiB at the full size.
	coldLaps = 5
	// The store has more segments than stay mapped, and the last quarter of the stages lies past those.
	coldStages = 16
	// messagesPerColdRead sets the number of random reads by the size of the store.
	messagesPerColdRead = 100
)

// A coldStudy reads a large store whose pages have been dropped, while a writer appends to it.
type coldStudy struct {
	*trial
	old, fresh *stream
	messages   int
}

// coldStore compares the latency of appends alone, beside reads in order and beside reads at random,
// and follows the process's mappings and page tables through the reads.
func coldStore(t *trial) (figures []figure, err error) {
	if !canDropPages {
		return []figure{{label: "all figures"}}, nil
	}
	n := t.data.messages()
	c := &coldStudy{trial: t, old: newStream(t.data, topic, n, largeBodyBytes), messages: coldLaps * n}
	size, err := sizeAfter(t, func(db *braid.Store) error { return c.old.write(db, c.messages) })
	if err != nil {
		return nil, err
	}
	figures = []figure{measured("directory, MiB", size/mebibyte)}
	for i, phase := range []struct {
		name string
		read func(db *braid.Store, stage int) (reads int, err error)
	}{{"no reader", c.rest}, {"in order", c.readInOrder}, {"at random", c.readAtRandom}} {
		if err := errors.Join(flushFileSystem(t.dir), dropPages(t.dir)); err != nil {
			return nil, fmt.Errorf("drop pages: %w", err)
		}
		c.fresh = newStream(t.data, fmt.Sprint("fresh-", i), n, bodyBytes)
		err := t.withBraid(braid.Options{Async: true}, func(db *braid.Store) error {
			more, err := c.appendBeside(db, phase.name+": ", phase.read)
			figures = append(figures, more...)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", phase.name, err)
		}
	}
	return figures, nil
}

func (c *coldStudy) appendBeside(db *braid.Store, prefix string, read func(*braid.Store, int) (int, error)) (figures []figure, err error) {
	var paced, control pacer // which shows what the wait for a processor alone comes to
	appendNext := c.fresh.appender(db)
	stop := repeatBeside(func() error { return paced.burst(appendNext) })
	stopControl := repeatBeside(func() error { return control.burst(func() error { return nil }) })
	start, reads := time.Now(), 0
	for stage := 0; stage < coldStages && err == nil; stage++ {
		var more int
		more, err = read(db, stage)
		reads += more
		if done := stage + 1; done%4 == 0 || done > coldStages*3/4 {
			mappings, pageTableKiB, ok := addressSpace()
			when := fmt.Sprintf("%safter %d/%d, ", prefix, done, coldStages)
			figures = append(figures, figure{when + "mappings", float64(mappings), ok}, figure{when + "page tables, KiB", float64(pageTableKiB), ok})
		}
	}
	figures = append(figures, measured(prefix+"reads/s", float64(reads)/time.Since(start).Seconds()))
	if err = errors.Join(err, stop(), stopControl()); err != nil {
		return nil, err
	}
	return slices.Concat(figures, paced.figures(prefix), control.late.percentiles(prefix+"empty burst, from when it was due"), paced.calls().figures(prefix)), c.fresh.checkOnly(db, 0, paced.appended())
}

func (c *coldStudy) rest(*braid.Store, int) (int, error) {
	time.Sleep(c.idle / coldStages)
	return 0, nil
}

// readInOrder reads a stage's part of every queue, so the stages together read the whole log.
func (c *coldStudy) readInOrder(db *braid.Store, stage int) (reads int, _ error) {
	depth := c.messages / c.data.queues
	first, end := depth*stage/coldStages, depth*(stage+1)/coldStages
	for queue := range c.data.queues {
		if err := c.readRange(db, queue, first, end); err != nil {
			return 0, err
		}
	}
	return (end - first) * c.data.queues, nil
}

func (c *coldStudy) readRange(db *braid.Store, queue, next, end int) error {
	for r, err := range db.Queue(topic, c.data.names[queue]).Read(context.Background(), braid.Offset(next)) {
		if err != nil {
			return fmt.Errorf("read queue %d: %w", queue, err)
		}
		if err := c.check(queue, next, &r); err != nil {
			return err
		}
		if next++; next == end {
			return nil
		}
	}
	return wrongf("queue %d ends at offset %d", queue, next)
}

func (c *coldStudy) readAtRandom(db *braid.Store, stage int) (int, error) {
	reads := c.messages / messagesPerColdRead / coldStages
	for j := range reads {
		i := scattered(stage*reads+j, c.messages)
		queue, offset := i%c.data.queues, i/c.data.queues
		records, err := db.Queue(topic, c.data.names[queue]).After(context.Background(), braid.Offset(offset-1), 1)
		if err != nil {
			return 0, fmt.Errorf("read queue %d: %w", queue, err)
		}
		if len(records) == 0 {
			return 0, wrongf("queue %d has nothing at offset %d", queue, offset)
		}
		if err := c.check(queue, offset, &records[0]); err != nil {
			return 0, err
		}
	}
	return reads, nil
}

func (c *coldStudy) check(queue, offset int, r *braid.Record) error {
	want := c.old.message(offset*c.data.queues + queue)
	if int(r.Offset) != offset || !bytes.Equal(r.Key, want.Key) || !bytes.Equal(r.Body, want.Body) {
		return wrongf("queue %d, offset %d is not the message that was appended", queue, offset)
	}
	return nil
}
