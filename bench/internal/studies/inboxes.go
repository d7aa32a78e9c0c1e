package studies

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// IdleShare labels the processor time of a store whose inbox followers have nothing to do.
const IdleShare = "idle CPU, % of a core"

const (
	roomsTopic = "rooms"
	// There are as many rooms as users, and user n is in the roomsPerUser from n on.
	roomsPerUser = 10
)

// inboxStudy measures a follower for each user's inbox while nothing happens. Every room gets a message before that
// time and another after it, and every follower has to yield exactly those of its rooms.
func inboxStudy(name string, readOnly bool) Study {
	size := func(messages int) harness.Shape { return harness.Shape{Queues: messages / messagesPerTopic, Depth: 2} }
	return Study{name, size, func(t *harness.Trial) (figures []Figure, err error) {
		err = t.WithBraid(braid.Options{}, func(writer *braid.Store) (err error) {
			f := &inboxFollowers{writer: writer, users: t.Data.Queues}
			if err := f.join(); err != nil {
				return err
			}
			if !readOnly {
				figures, err = f.measure(t, writer)
				return err
			}
			return t.WithBraid(braid.Options{ReadOnly: true}, func(reader *braid.Store) (err error) {
				figures, err = f.measure(t, reader)
				return err
			})
		})
		return figures, err
	}}
}

// inboxFollowers is a follower for each user.
type inboxFollowers struct {
	writer   *braid.Store
	users    int
	ctx      context.Context // ends with the first failure as its cause
	fail     context.CancelCauseFunc
	arrivals chan braid.Offset
}

func (f *inboxFollowers) join() error {
	var b braid.Batch
	for user := range f.users {
		for room := user; room < user+roomsPerUser; room++ {
			cursor := f.writer.Queue(roomsTopic, strconv.Itoa(room%f.users)).Cursor(strconv.Itoa(user))
			if err := b.CommitCursor(cursor, 0); err != nil {
				return err
			}
		}
	}
	_, err := f.writer.Write(context.Background(), &b)
	return err
}

func (f *inboxFollowers) measure(t *harness.Trial, db *braid.Store) ([]Figure, error) {
	token, err := db.Token(context.Background())
	if err != nil {
		return nil, err
	}
	f.ctx, f.fail = context.WithCancelCause(context.Background())
	f.arrivals = make(chan braid.Offset)
	var running sync.WaitGroup
	defer running.Wait()
	defer f.fail(nil)
	for user := range f.users {
		running.Go(func() { f.follow(db, user, token) })
	}
	if err := errors.Join(f.tellAll(0), harness.AwaitQuiet(f.writer, t.QuietPeriod)); err != nil {
		return nil, err
	}
	// As in measureSubscribers, the runtime's own work is kept out of the idle time.
	runtime.GC()
	time.Sleep(t.Idle / 2)
	began, _ := machine.ProcessCPU()
	time.Sleep(t.Idle)
	ended, known := machine.ProcessCPU()
	waking, err := t.Profiler.Time(func() error { return f.tellAll(1) })
	// The store's own memory changes while the followers run, so theirs is what their end frees.
	with := readProcessUsage()
	f.fail(nil)
	running.Wait()
	without := readProcessUsage()
	kibEach := func(bytes int64) float64 { return float64(bytes) / 1024 / float64(f.users) }
	return []Figure{
		{IdleShare, 100 * (ended - began).Seconds() / t.Idle.Seconds(), known},
		measured("heap for each follower, KiB", kibEach(with.heapBytes-without.heapBytes)),
		measured("stack for each follower, KiB", kibEach(with.stackBytes-without.stackBytes)),
		measured("a message in every room reaches all members, ms", waking.Seconds()*1000),
	}, err
}

func (f *inboxFollowers) follow(db *braid.Store, user int, after braid.Token) {
	for c, err := range db.Topic(roomsTopic).Inbox(strconv.Itoa(user)).Follow(f.ctx, after) {
		if err != nil {
			f.fail(fmt.Errorf("follower %d: %w", user, err))
			return
		}
		room, err := strconv.Atoi(c.Queue)
		if err != nil || c.Kind != braid.ChangeMessage || (room-user+f.users)%f.users >= roomsPerUser {
			f.fail(harness.Wrongf("follower %d was given a change of the kind %q in the room %q", user, c.Kind, c.Queue))
			return
		}
		select {
		case f.arrivals <- c.Offset:
		case <-f.ctx.Done():
		}
	}
}

// tellAll appends the message with an offset to every room, and waits until all members have it.
func (f *inboxFollowers) tellAll(offset braid.Offset) error {
	var b braid.Batch
	for room := range f.users {
		if err := b.Append(roomsTopic, strconv.Itoa(room), braid.Message{Body: []byte("hello")}); err != nil {
			return err
		}
	}
	if _, err := f.writer.Write(f.ctx, &b); err != nil {
		return err
	}
	for range f.users * roomsPerUser {
		got, err := receive(f.ctx, f.arrivals)
		if err != nil {
			return fmt.Errorf("wait for the followers: %w", err)
		}
		if got != offset {
			return harness.Wrongf("a follower was given offset %d, want %d", got, offset)
		}
	}
	return nil
}
