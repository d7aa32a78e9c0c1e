package studies

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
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
	*harness.Trial
	old, fresh *stream
	messages   int
}

// coldStore compares the latency of appends alone, beside reads in order and beside reads at random,
// and follows the process's mappings and page tables through the reads.
func coldStore(t *harness.Trial) (figures []Figure, err error) {
	if !machine.CanDropPages {
		return []Figure{{Label: "all figures"}}, nil
	}
	n := t.Data.Messages()
	c := &coldStudy{Trial: t, old: newStream(t.Data, harness.Topic, n, largeBodyBytes), messages: coldLaps * n}
	size, err := sizeAfter(t, func(db *braid.Store) error { return c.old.write(db, c.messages) })
	if err != nil {
		return nil, err
	}
	figures = []Figure{measured("directory, MiB", size/harness.Mebibyte)}
	for i, phase := range []struct {
		name string
		read func(db *braid.Store, stage int) (reads int, err error)
	}{{"no reader", c.rest}, {"in order", c.readInOrder}, {"at random", c.readAtRandom}} {
		if err := errors.Join(machine.FlushFileSystem(t.Dir), machine.DropPages(t.Dir)); err != nil {
			return nil, fmt.Errorf("drop pages: %w", err)
		}
		c.fresh = newStream(t.Data, fmt.Sprint("fresh-", i), n, harness.BodyBytes)
		err := t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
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

func (c *coldStudy) appendBeside(
	db *braid.Store, prefix string, read func(*braid.Store, int) (int, error),
) (figures []Figure, err error) {
	var paced, control pacer // which shows what the wait for a processor alone comes to
	appendNext := c.fresh.appender(db)
	stop := repeatBeside(func() error { return paced.burst(appendNext) })
	stopControl := repeatBeside(func() error { return control.burst(func() error { return nil }) })
	start, reads := time.Now(), 0
	for stage := 0; stage < coldStages; stage++ {
		var more int
		more, err = read(db, stage)
		if err != nil {
			return nil, errors.Join(err, stop(), stopControl())
		}
		reads += more
		if done := stage + 1; done%4 == 0 || done > coldStages*3/4 {
			mappings, pageTableKiB, ok := machine.AddressSpace()
			when := fmt.Sprintf("%safter %d/%d, ", prefix, done, coldStages)
			figures = append(figures,
				Figure{when + "mappings", float64(mappings), ok},
				Figure{when + "page tables, KiB", float64(pageTableKiB), ok})
		}
	}
	figures = append(figures, measured(prefix+"reads/s", float64(reads)/time.Since(start).Seconds()))
	if err := errors.Join(stop(), stopControl()); err != nil {
		return nil, err
	}
	figures = slices.Concat(figures, paced.figures(prefix),
		control.late.percentiles(prefix+"empty burst, from when it was due"), paced.calls().figures(prefix))
	return figures, c.fresh.checkOnly(db, 0, paced.appended())
}

func (c *coldStudy) rest(*braid.Store, int) (int, error) {
	time.Sleep(c.Idle / coldStages)
	return 0, nil
}

// readInOrder reads a stage's part of every queue, so the stages together read the whole log.
func (c *coldStudy) readInOrder(db *braid.Store, stage int) (reads int, _ error) {
	depth := c.messages / c.Data.Queues
	first, end := depth*stage/coldStages, depth*(stage+1)/coldStages
	for queue := range c.Data.Queues {
		if err := c.readRange(db, queue, first, end); err != nil {
			return 0, err
		}
	}
	return (end - first) * c.Data.Queues, nil
}

func (c *coldStudy) readRange(db *braid.Store, queue, next, end int) error {
	for r, err := range db.Queue(harness.Topic, c.Data.Names[queue]).Read(context.Background(), braid.Offset(next)) {
		if err != nil {
			return fmt.Errorf("read queue %d: %w", queue, err)
		}
		if err := c.check(queue, next, &r); err != nil {
			return err
		}
		next++
		if next == end {
			return nil
		}
	}
	return harness.Wrongf("queue %d ends at offset %d", queue, next)
}

func (c *coldStudy) readAtRandom(db *braid.Store, stage int) (int, error) {
	reads := c.messages / messagesPerColdRead / coldStages
	for j := range reads {
		i := scattered(stage*reads+j, c.messages)
		queue, offset := i%c.Data.Queues, i/c.Data.Queues
		records, err := db.Queue(harness.Topic, c.Data.Names[queue]).After(context.Background(), braid.Offset(offset-1), 1)
		if err != nil {
			return 0, fmt.Errorf("read queue %d: %w", queue, err)
		}
		if len(records) == 0 {
			return 0, harness.Wrongf("queue %d has nothing at offset %d", queue, offset)
		}
		if err := c.check(queue, offset, &records[0]); err != nil {
			return 0, err
		}
	}
	return reads, nil
}

func (c *coldStudy) check(queue, offset int, r *braid.Record) error {
	want := c.old.message(offset*c.Data.Queues + queue)
	if int(r.Offset) != offset || !bytes.Equal(r.Key, want.Key) || !bytes.Equal(r.Body, want.Body) {
		return harness.Wrongf("queue %d, offset %d is not the message that was appended", queue, offset)
	}
	return nil
}
