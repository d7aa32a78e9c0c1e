package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/settings"
)

const queue commitlog.QueueName = "topic\x00queue"

// A rig is an engine with no background steps, a clock that a test sets, and small segments.
type rig struct {
	*Engine
	t     *testing.T
	clock time.Time
	seen  time.Time // by the monotonic clock, which counts each step forward as running time
	ran   time.Duration
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDisk() *simfs.Disk { return simfs.New(1, 512) }

func open(t *testing.T, fsys vfs.FS, dir string, changes ...func(*Config)) *rig {
	t.Helper()
	r := &rig{t: t, clock: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	c := Defaults(dir)
	c.FS, c.Now, c.ReserveBytes = fsys, func() time.Time { return r.clock }, 4096
	r.seen = r.clock
	c.Uptime = r.uptime
	c.BuiltIn = map[settings.ID]settings.Value{settings.SegmentBytes: 4096}
	for _, change := range changes {
		change(&c)
	}
	var err error
	r.Engine, err = Open(c)
	check(t, err)
	t.Cleanup(func() { _ = r.Close() }) // which fails where the test has broken the disk
	return r
}

func (r *rig) uptime() time.Duration {
	r.ran += max(r.clock.Sub(r.seen), 0)
	r.seen = r.clock
	return r.ran
}

// leap moves the clock, unseen by the monotonic one.
func (r *rig) leap(d time.Duration) {
	r.uptime()
	r.clock = r.clock.Add(d)
	r.seen = r.clock
}

func async(c *Config) { c.Async = true }

func segmentBytes(n settings.Value) func(*Config) {
	return func(c *Config) { c.BuiltIn[settings.SegmentBytes] = n }
}

func message(n int) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Key: fmt.Appendf(nil, "key %d", n), Body: fmt.Appendf(nil, "%100d", n)}
}

func (r *rig) write(ctx context.Context, m commitlog.Record) error {
	_, err := r.Submit(ctx, &command.Command{Records: []commitlog.Record{m}}, nil)
	return err
}

// fill appends the messages from..to-1.
func (r *rig) fill(from, to int) {
	r.t.Helper()
	for n := from; n < to; n++ {
		check(r.t, r.write(context.Background(), message(n)))
	}
}

func (r *rig) configure(values map[string]string) {
	r.t.Helper()
	r.configureTopic("", values)
}

func (r *rig) configureTopic(topic string, values map[string]string) {
	r.t.Helper()
	change, err := settings.Parse(topic, values)
	check(r.t, err)
	check(r.t, r.Configure(context.Background(), change))
}

// cleanerStore returns what the store's cleaner works on, for a test to wrap.
func (r *rig) cleanerStore() *cleanerStore {
	return &cleanerStore{
		state: r.state, appends: r.appends, maintenance: r.maintenance, checkpoints: r.checkpoints, space: r.space,
		clock: r.Engine.clock, background: r.Background,
	}
}

// offsets returns those that a reading of the queue finds, up to its error.
func (r *rig) offsets(f query.Filter) (found []commitlog.Offset, err error) {
	err = r.Read(context.Background(), &query.Range{Queue: queue, To: commitlog.EndOffset, Filter: f}, func(m *commitlog.Record) bool {
		found = append(found, m.Offset)
		return true
	})
	return found, err
}

// wantOffsets checks that the queue holds just from..to-1.
func (r *rig) wantOffsets(from, to commitlog.Offset) {
	r.t.Helper()
	var want []commitlog.Offset
	for offset := from; offset < to; offset++ {
		want = append(want, offset)
	}
	if got, err := r.offsets(query.Filter{}); err != nil || !slices.Equal(got, want) {
		r.t.Fatalf("the queue holds %v, with error %v; want %v", got, err, want)
	}
}

func (r *rig) stats() Stats {
	r.t.Helper()
	s, err := r.Stats(context.Background())
	check(r.t, err)
	return s
}

func syncsLog(op simfs.Op) bool {
	return op.Verb == simfs.Sync && strings.Contains(op.Path, commitlog.Dir)
}

// holdSyncs makes the log's syncs wait until they are released, and then end in the given way.
func holdSyncs(disk *simfs.Disk) (release func(error)) {
	released, result := make(chan struct{}), error(nil)
	disk.Before = func(op simfs.Op) error {
		if !syncsLog(op) {
			return nil
		}
		<-released
		return result
	}
	return func(err error) {
		result = err
		close(released)
	}
}
