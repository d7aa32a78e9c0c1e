package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/braidlog/braid"
)

// A timetable gives each message of a dataset a time of its own: its slot, in steps from the first.
type timetable struct {
	data    *dataset
	first   time.Time
	step    time.Duration
	slotOf  permutation
	message []int32 // by slot
}

func newTimetable(data *dataset, slotOf permutation, step time.Duration) *timetable {
	n := data.messages()
	tt := &timetable{data: data, first: time.Now().Add(24 * time.Hour), step: step, slotOf: slotOf, message: make([]int32, n)}
	for i := range n {
		tt.message[slotOf(i, n)] = int32(i)
	}
	return tt
}

func (tt *timetable) due(slot int) time.Time { return tt.first.Add(time.Duration(slot) * tt.step) }

func (tt *timetable) at(slot int) message { return tt.data.message(int(tt.message[slot])) }

func (tt *timetable) schedule(db *braid.Store, i int) error {
	m, due := tt.data.message(i), tt.due(tt.slotOf(i, len(tt.message)))
	_, err := db.Queue(topic, tt.data.names[m.queue]).Append(context.Background(), braid.Message{Body: m.body}, braid.DeliverAt(due))
	return err
}

// holdScheduled measures a store whose messages are all scheduled, in no order, from tomorrow on.
func holdScheduled(t *trial) ([]figure, error) {
	tt := newTimetable(t.data, scattered, time.Second)
	var figures []figure
	heap := liveHeapBytes()
	err := t.withBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		rate, err := t.rate(t.data.messages(), func(i int) error { return tt.schedule(db, i) })
		figures = []figure{measured("scheduled: messages/s", rate), heapSince("live heap after scheduling", heap)}
		return err
	})
	if err != nil {
		return nil, err
	}
	more, err := t.reopened(func(db *braid.Store, _ int64) ([]figure, error) { return nil, tt.checkHeld(db) })
	return append(figures, more...), err
}

// checkHeld checks that every message is listed in its turn, and that none has joined its queue.
func (tt *timetable) checkHeld(db *braid.Store) error {
	slot := 0
	for got, err := range db.Scheduled(context.Background(), "") {
		if err != nil {
			return err
		}
		if slot < len(tt.message) {
			if m := tt.at(slot); got.Queue != tt.data.names[m.queue] || !bytes.Equal(got.Body, m.body) || !got.DeliverAt.Equal(tt.due(slot)) {
				return fmt.Errorf("scheduled message %d, for queue %s at %v, is the wrong one", slot, got.Queue, got.DeliverAt)
			}
		}
		slot++
	}
	if slot != len(tt.message) {
		return fmt.Errorf("%d messages are scheduled, want %d", slot, len(tt.message))
	}
	return checkDepth(db, tt.data.names, 0)
}

// releaseStudy lets all messages fall due a nanosecond apart in an open store, and times their release.
// A rehearsal finds out how far ahead that has to be. If scheduling overruns even so, there is no figure.
func releaseStudy(name string, slotOf permutation) study {
	return study{name, halfOverManyQueues, func(t *trial) ([]figure, error) {
		n, tt := t.data.messages(), newTimetable(t.data, slotOf, time.Nanosecond)
		scheduleAll := func(db *braid.Store) (err error) {
			for i := 0; i < n && err == nil; i++ {
				err = tt.schedule(db, i)
			}
			return err
		}
		rehearsal, err := stopwatch(func() error { return t.withBraid(braid.Options{Async: true}, scheduleAll) })
		if err = errors.Join(err, os.RemoveAll(t.dir)); err != nil {
			return nil, err
		}
		var figures []figure
		heap := liveHeapBytes()
		err = t.withBraid(braid.Options{Async: true}, func(db *braid.Store) error {
			tt.first = time.Now().Add(2 * rehearsal)
			if err := scheduleAll(db); err != nil {
				return err
			}
			inTime, ended := time.Now().Before(tt.first), time.Time{}
			_, err := t.profiler.time(func() (err error) {
				ended, err = tt.awaitLast(db)
				return err
			})
			if err != nil {
				return err
			}
			figures = []figure{{"released: messages/s", float64(n) / ended.Sub(tt.first).Seconds(), inTime}, heapSince("live heap after release", heap)}
			return tt.checkReleased(db)
		})
		return figures, err
	}}
}

// awaitLast returns the time at which a follower sees the message that is due last.
func (tt *timetable) awaitLast(db *braid.Store) (time.Time, error) {
	ctx, cancel := context.WithDeadline(context.Background(), tt.first.Add(patience))
	defer cancel()
	q := db.Queue(topic, tt.data.names[tt.at(len(tt.message)-1).queue])
	for _, err := range q.Follow(ctx, braid.Offset(tt.data.depth-1), braid.Limit(1)) {
		if err != nil {
			return time.Time{}, fmt.Errorf("wait for the last release: %w", err)
		}
	}
	return time.Now(), nil
}

// checkReleased checks that every message was released once, in its turn and not early.
func (tt *timetable) checkReleased(db *braid.Store) error {
	ctx := context.Background()
	for left, err := range db.Scheduled(ctx, "") {
		return errors.Join(fmt.Errorf("a message for queue %q is still scheduled", left.Queue), err)
	}
	if err := checkDepth(db, tt.data.names, tt.data.depth); err != nil {
		return err
	}
	slot := 0
	for got, err := range db.Topic(topic).Follow(ctx, "", braid.Limit(len(tt.message))) {
		if err != nil {
			return err
		}
		if m := tt.at(slot); got.Queue != tt.data.names[m.queue] || !bytes.Equal(got.Body, m.body) || got.StoredAt.Before(tt.due(slot)) {
			return fmt.Errorf("release %d, to queue %s at %v, is wrong or early", slot, got.Queue, got.StoredAt)
		}
		slot++
	}
	return nil
}
