//go:build linux

package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/admin"
	"github.com/braidlog/braid/commitlog"
)

// childVariable holds a child's brief as JSON.
const childVariable = "BRAID_SOAK_CHILD"

// A brief tells one life of the application where to take up.
type brief struct {
	Dir       string
	Async     bool
	Pause     time.Duration // after each step
	TidyEvery time.Duration // between calls of Compact or Erase
	Last      bool          // take a few steps, let all work drain, compact and close

	Writers  [writers]bookmark
	Followed offsets // what each queue's follower is to see next
	Token    braid.Token

	History        history
	HistoryBatches int // that the store holds
}

// An app is the child: a program that uses the public API alone.
type app struct {
	brief
	store  *braid.Store
	report func(event)
	mirror mirror

	mu       sync.Mutex
	followed offsets // as far as it has been reported
}

func runApp(b brief, report func(event)) (err error) {
	a := &app{brief: b, report: report, followed: b.Followed, mirror: mirror{queues: map[string]*mirroredQueue{}}}
	// No kill should leave the store anything to warn of, such as an index that needs rebuilding.
	logger := slog.New(slog.NewTextHandler(a, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if a.store, err = braid.Open(b.Dir, braid.Options{Async: b.Async, CacheBytes: 1 << 20, Logger: logger}); err != nil {
		return err
	}
	socket, err := admin.Listen(a.store)
	if err != nil {
		return err
	}
	report(event{Ready: true})

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var writing, serving sync.WaitGroup
	start := func(group *sync.WaitGroup, name string, job func() error) {
		group.Go(func() {
			if err := job(); err != nil && ctx.Err() == nil {
				report(failureEvent(fmt.Errorf("%s: %w", name, err)))
			}
		})
	}
	start(&serving, "the group", func() error { return a.consume(ctx) })
	start(&serving, "the follower of orders", func() error { return a.followTopic(ctx) })
	start(&serving, "the follower of the inbox", func() error { return a.followInbox(ctx) })
	start(&serving, "expiry", func() error { return a.expireMessages(ctx) })
	start(&serving, "housekeeping", func() error { return a.keepHouse(ctx) })
	for _, at := range allPlaces {
		if at.Topic.deferred() {
			start(&serving, "the follower of "+at.String(), func() error { return a.followQueue(ctx, at) })
		}
	}
	for w, from := range b.Writers {
		start(&writing, fmt.Sprint("writer ", w), func() error { return a.write(ctx, from) })
	}
	start(&writing, "the history", func() error { return a.writeHistory(ctx) })
	writing.Wait()
	stop()
	serving.Wait()
	last := context.Background()
	if a.History.Batches > 0 {
		if err := a.store.Erase(last); err != nil {
			return err
		}
	}
	if err := errors.Join(a.store.Compact(last, ""), a.checkMirror(last), socket.Close(), a.store.Close()); err != nil {
		return err
	}
	report(event{Closed: true})
	return nil
}

// Write takes the store's warnings.
func (a *app) Write(line []byte) (int, error) {
	if !bytes.Contains(line, []byte(commitlog.TornTailWarning)) { // which any kill may leave
		a.report(event{Error: "the store warns: " + string(line)})
	}
	return len(line), nil
}

// consume makes an invoice of each order. An attempt that fails has filled its Output too.
func (a *app) consume(ctx context.Context) error {
	if err := a.clearKilledAttempts(ctx); err != nil {
		return err
	}
	opts := braid.GroupOptions{
		Workers: 4, MaxAttempts: maxAttempts, Backoff: 2 * time.Millisecond, DeadLetterTopic: deadLetters.String(),
	}
	return a.store.Topic(orders.String()).Consume(ctx, billingGroup, opts,
		func(_ context.Context, d *braid.Delivery) error {
			if err := d.Output.Append(invoices.String(), d.Queue, invoice(d.Message, d.Attempt)); err != nil {
				return err
			}
			if d.Tag == brokenTag {
				return braid.ErrPermanent
			}
			if failures, _ := strconv.Atoi(d.Tag); d.Attempt <= failures {
				a.report(event{Did: failedAttempts})
				return errors.New("a planned failure")
			}
			return nil
		})
}

// clearKilledAttempts starts the count again where a kill has been counted as an attempt. The plan says
// which attempt at an order succeeds, and cannot know where the kills fall.
func (a *app) clearKilledAttempts(ctx context.Context) error {
	for c, err := range a.store.Cursors(ctx, billingGroup, orders.String()) {
		if err != nil {
			return err
		}
		if !strings.Contains(c.LastError, "the process died") {
			continue
		}
		if err := a.store.Queue(c.Topic, c.Queue).Cursor(c.Group).Commit(ctx, c.Offset); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) followTopic(ctx context.Context) error {
	for c, err := range a.store.Topic(orders.String()).Follow(ctx, a.Token) {
		if err != nil {
			return err
		}
		s := sight(placeNamed[c.Topic+"/"+c.Queue], &c.Record)
		s.Token = c.Token()
		a.saw(s)
	}
	return errors.New("it ended")
}

func (a *app) followQueue(ctx context.Context, at place) error {
	for r, err := range at.queue(a.store).Follow(ctx, *a.Followed.of(at)) {
		if err != nil {
			return err
		}
		a.saw(sight(at, &r))
	}
	return errors.New("it ended")
}

func (a *app) saw(s sighting) {
	a.report(event{Followed: &s})
	a.mu.Lock()
	defer a.mu.Unlock()
	*a.followed.of(s.At) = s.Offset + 1
}

// awaitReaders returns once a queue's follower and group have come to an offset. Nothing is trimmed
// before that, so they may miss nothing however slow they are.
func (a *app) awaitReaders(ctx context.Context, at place, offset braid.Offset) error {
	for at.Topic.followed() {
		a.mu.Lock()
		reached := *a.followed.of(at)
		a.mu.Unlock()
		if at.Topic == orders {
			cursor, err := at.queue(a.store).Cursor(billingGroup).Info(ctx)
			if err != nil {
				return err
			}
			reached = min(reached, max(cursor.Offset, 0))
		}
		if reached >= offset {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

// keepHouse takes the samples, and now and then compacts or erases.
func (a *app) keepHouse(ctx context.Context) error {
	tidy, measure := time.NewTicker(a.TidyEvery), time.NewTicker(sampleEvery)
	defer tidy.Stop()
	defer measure.Stop()
	var earlier layout
	for erase := a.Writers[0].Plan.Steps%2 == 0; ; {
		var e event
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-measure.C:
			e.Sample, err = takeSample(a.Dir)
		case <-tidy.C:
			if erase = !erase; erase {
				e.Did, err = erasures, a.store.Erase(ctx)
			} else {
				e.Did, err = compactions, a.store.Compact(ctx, "")
			}
		}
		stats, statsErr := a.store.Stats(ctx)
		if err := errors.Join(err, statsErr, stats.Health); err != nil {
			return err
		}
		now, err := readLayout(a.Dir, stats)
		if err != nil {
			return err
		}
		a.report(e)
		if e.Sample != nil { // and so no call of Compact or Erase lies between the two layouts
			for _, work := range now.workSince(&earlier) {
				a.report(event{Did: work})
			}
		}
		earlier = now
	}
}
