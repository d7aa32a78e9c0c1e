package studies

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// A timetable gives each message of a dataset a time of its own: its slot, in steps from the first.
type timetable struct {
	data    *harness.Dataset
	first   time.Time
	step    time.Duration
	slotOf  permutation
	message []int32 // by slot
}

func newTimetable(data *harness.Dataset, slotOf permutation, step time.Duration) *timetable {
	n := data.Messages()
	tt := &timetable{
		data: data, first: time.Now().Add(24 * time.Hour), step: step, slotOf: slotOf, message: make([]int32, n),
	}
	for i := range n {
		tt.message[slotOf(i, n)] = int32(i)
	}
	return tt
}

func (tt *timetable) due(slot int) time.Time { return tt.first.Add(time.Duration(slot) * tt.step) }

func (tt *timetable) at(slot int) harness.Message { return tt.data.Message(int(tt.message[slot])) }

func (tt *timetable) schedule(db *braid.Store, i int) error {
	m, due := tt.data.Message(i), tt.due(tt.slotOf(i, len(tt.message)))
	_, err := db.Queue(harness.Topic, tt.data.Names[m.Queue]).Append(context.Background(), braid.Message{Body: m.Body},
		braid.DeliverAt(due))
	return err
}

// holdScheduled measures a store whose messages are all scheduled, in no order, from tomorrow on.
func holdScheduled(t *harness.Trial) ([]Figure, error) {
	tt := newTimetable(t.Data, scattered, time.Second)
	var figures []Figure
	heap := machine.LiveHeapBytes()
	err := t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
		rate, err := measureRate(t, t.Data.Messages(), func(i int) error { return tt.schedule(db, i) })
		figures = []Figure{measured("scheduled: messages/s", rate), heapSince("live heap after scheduling", heap)}
		return err
	})
	if err != nil {
		return nil, err
	}
	more, err := measureReopened(t, func(db *braid.Store, _ int64) ([]Figure, error) { return nil, tt.checkHeld(db) })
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
			if m := tt.at(slot); got.Queue != tt.data.Names[m.Queue] || !bytes.Equal(got.Body, m.Body) ||
				!got.DeliverAt.Equal(tt.due(slot)) {
				return fmt.Errorf("scheduled message %d, for queue %s at %v, is the wrong one", slot, got.Queue, got.DeliverAt)
			}
		}
		slot++
	}
	if slot != len(tt.message) {
		return fmt.Errorf("%d messages are scheduled, want %d", slot, len(tt.message))
	}
	return checkDepth(db, tt.data.Names, 0)
}

// releaseStudy lets all messages fall due a nanosecond apart in an open store, and times their release.
// A rehearsal finds out how far ahead that has to be. If scheduling overruns even so, there is no figure.
func releaseStudy(name string, slotOf permutation) Study {
	return Study{name, halfOverManyQueues, func(t *harness.Trial) ([]Figure, error) {
		n, tt := t.Data.Messages(), newTimetable(t.Data, slotOf, time.Nanosecond)
		scheduleAll := func(db *braid.Store) error {
			for i := range n {
				if err := tt.schedule(db, i); err != nil {
					return err
				}
			}
			return nil
		}
		rehearsal, err := harness.Stopwatch(func() error { return t.WithBraid(braid.Options{Async: true}, scheduleAll) })
		if err = errors.Join(err, os.RemoveAll(t.Dir)); err != nil {
			return nil, err
		}
		var figures []Figure
		heap := machine.LiveHeapBytes()
		err = t.WithBraid(braid.Options{Async: true}, func(db *braid.Store) error {
			tt.first = time.Now().Add(2 * rehearsal)
			if err := scheduleAll(db); err != nil {
				return err
			}
			inTime, ended := time.Now().Before(tt.first), time.Time{}
			_, err := t.Profiler.Time(func() (err error) {
				ended, err = tt.awaitLast(db)
				return err
			})
			if err != nil {
				return err
			}
			figures = []Figure{
				{"released: messages/s", float64(n) / ended.Sub(tt.first).Seconds(), inTime},
				heapSince("live heap after release", heap),
			}
			return tt.checkReleased(db)
		})
		return figures, err
	}}
}

// awaitLast returns the time at which a follower sees the message that is due last.
func (tt *timetable) awaitLast(db *braid.Store) (time.Time, error) {
	ctx, cancel := context.WithDeadline(context.Background(), tt.first.Add(waitTimeout))
	defer cancel()
	q := db.Queue(harness.Topic, tt.data.Names[tt.at(len(tt.message)-1).Queue])
	for _, err := range q.Follow(ctx, braid.Offset(tt.data.Depth-1), braid.Limit(1)) {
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
	if err := checkDepth(db, tt.data.Names, tt.data.Depth); err != nil {
		return err
	}
	slot := 0
	for got, err := range db.Topic(harness.Topic).Follow(ctx, "", braid.Limit(len(tt.message))) {
		if err != nil {
			return err
		}
		if m := tt.at(slot); got.Queue != tt.data.Names[m.Queue] || !bytes.Equal(got.Body, m.Body) ||
			got.StoredAt.Before(tt.due(slot)) {
			return fmt.Errorf("release %d, to queue %s at %v, is wrong or early", slot, got.Queue, got.StoredAt)
		}
		slot++
	}
	return nil
}
