// Package viewset holds all of a store's views together, and answers the questions that take more than one of them,
// chiefly which of a queue's entries are alive.
//
// All views of a Set are given the same records in the same order, and are frozen and flushed together. An entry is
// alive unless a mark has killed its offset; merges drop an entry only after that.
package viewset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/pace"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/keyorder"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/queuetable"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/timeindex"
)

// Names are the views' names, and their directories'.
var Names = []string{
	settings.Name, compaction.Name, consumequeue.Name, timeindex.Name, indexfile.Name, keyorder.Name, cursors.Name,
	pending.ScheduleName, pending.DeadlinesName, pending.ExpiriesName, retired.Name, timeline.Name,
}

// A Maker makes sets of views in a store's directories. Several may exist at once.
type Maker struct {
	directories map[string]*view.Directory
	hash        view.Hash
	builtIn     map[settings.ID]settings.Value
}

// NewMaker describes a store's views. builtIn replaces the defaults of the settings in it.
func NewMaker(env view.Env, builtIn map[settings.ID]settings.Value) *Maker {
	m := &Maker{map[string]*view.Directory{}, env.Hash, builtIn}
	for _, name := range Names {
		m.directories[name] = view.NewDirectory(env, name)
	}
	return m
}

// A Set is every view, all covering the log to the same position. A rebuild replaces it whole.
type Set struct {
	Settings *settings.View
	Marks    *compaction.View
	Queues   *consumequeue.View
	Times    *timeindex.View
	Keys     *indexfile.View
	KeyOrder *keyorder.View
	Expiries *pending.Expiries
	Cursors  *cursors.View
	// Schedule has the scheduled messages by their times, and Deadlines the open transactions.
	Schedule, Deadlines *pending.View
	// Retired has deleted queues by the digests of their names. Marks and Queues consult it.
	Retired   *retired.View
	Timelines *timeline.View
	// Reservations is a copy of some rows of Queues.
	Reservations Reservations

	// All is the life cycle of each.
	All []view.View
	// Hash is the store's keyed hash.
	Hash view.Hash

	// The three indexes share the table. They, KeyOrder and Expiries alone take messages.
	// The other views take a record before or after them.
	table         *queuetable.Table
	before, after []view.View
	// vacancies is where listings have found no queue.
	vacancies      view.Vacancies
	lastReschedule commitlog.AtomicPosition

	// Start is where the replay into this set began.
	Start commitlog.Position
	// LastSkip is where the last batch starts that has left a gap in a queue's offsets. The writer sets it before it
	// applies that batch, since the gap shows in the queue's next offset at once.
	LastSkip commitlog.AtomicPosition

	// These are owned by whoever takes checkpoints, and are zero while there is no such position.
	InFiles commitlog.Position // the files cover the log up to here, and no further
	Frozen  commitlog.Position // the frozen layers, which a checkpoint has yet to flush, end here
}

// Empty returns the views of an empty log.
func (m *Maker) Empty() *Set {
	s := &Set{Start: commitlog.Origin, InFiles: commitlog.Origin, Hash: m.hash}
	s.table = queuetable.New(m.hash, queuetable.DefaultMaxBytes)
	s.Settings = settings.New(m.directories[settings.Name], m.builtIn)
	s.Retired = retired.New(m.directories[retired.Name])
	s.Marks = compaction.New(m.directories[compaction.Name], s.Retired, s.countEntries)
	s.Queues = consumequeue.New(m.directories[consumequeue.Name], s.table, s.Retired)
	s.Times = timeindex.New(m.directories[timeindex.Name], s.table, timeindex.Config{
		Interval: func(queue commitlog.QueueName) int64 {
			return int64(s.Settings.For(queue, settings.IndexIntervalBytes))
		},
		Dead: s.Marks.DeadForGood,
	})
	s.Keys = indexfile.New(m.directories[indexfile.Name], s.table)
	s.KeyOrder = keyorder.New(m.directories[keyorder.Name], s.Settings)
	s.Expiries = pending.NewExpiries(m.directories[pending.ExpiriesName])
	s.Cursors = cursors.New(m.directories[cursors.Name])
	s.Schedule = pending.New(m.directories[pending.ScheduleName], commitlog.KindScheduled, s.Marks.DeadForGood)
	s.Deadlines = pending.New(m.directories[pending.DeadlinesName], commitlog.KindBegin, s.Marks.DeadForGood)
	s.Timelines = timeline.New(m.directories[timeline.Name])
	s.before = []view.View{s.Settings.Lifecycle(), s.Marks.Lifecycle(), s.Retired.Lifecycle()}
	s.after = []view.View{s.Cursors.Lifecycle(), s.Schedule.Lifecycle(), s.Deadlines.Lifecycle(), s.Timelines.Lifecycle()}
	ofMessages := []view.View{
		s.Queues.Lifecycle(), s.Times.Lifecycle(), s.Keys.Lifecycle(), s.KeyOrder.Lifecycle(), s.Expiries.Lifecycle(),
	}
	s.All = slices.Concat(s.before, ofMessages, s.after)
	return s
}

// Paths returns the paths of the files that a checkpoint names.
func (m *Maker) Paths(c *checkpoint.Checkpoint) (paths []string) {
	for _, v := range c.Views {
		for i := 0; i < len(v.Files) && m.directories[v.Name] != nil; i++ {
			paths = append(paths, m.directories[v.Name].Path(v.Files[i].Number))
		}
	}
	return paths
}

// At opens the files that a checkpoint names.
func (m *Maker) At(c *checkpoint.Checkpoint) (*Set, error) {
	if c.Outdated {
		return nil, view.ErrOlderFormat
	}
	s := m.Empty()
	s.Start = c.Position
	s.InFiles = c.Position
	for _, v := range s.All {
		files, listed := c.Files(v.Directory().Name())
		err := v.Recover(files)
		if !listed {
			err = fmt.Errorf("%w: the checkpoint does not cover %s", view.ErrDamaged, v.Directory().Name())
		}
		if err != nil {
			s.Close()
			return nil, err
		}
		if len(files) > 0 {
			s.table.SetIncomplete()
		}
	}
	if err := s.loadReservations(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// LoadQueue makes a queue's next offset resident, for Assign. It may wait for the disk, and may run beside anything.
func (s *Set) LoadQueue(queue commitlog.QueueName) error {
	return s.table.Load(queue, func() (commitlog.Offset, error) { return s.Queues.Next(queue, consumequeue.Unbounded) })
}

// Assign returns the offset that a queue's next message gets. It reads no file, and fails with view.ErrNotResident
// where it would have to. It succeeds after LoadQueue, unless a retirement or millions of other queues have come
// between the two. It must not run beside Apply or Freeze.
func (s *Set) Assign(queue commitlog.QueueName) (commitlog.Offset, error) {
	next, resident := s.table.Assign(queue)
	if !resident {
		return 0, view.ErrNotResident
	}
	return next, nil
}

// Apply is the only way that a view changes, whether the records are new or replayed. It gives the indexes a run of
// messages at a time. It keeps none of the records' bytes or strings.
func (s *Set) Apply(records []commitlog.Record) {
	const longestRun = 128 // for which a query may have to wait
	for len(records) > 0 {
		n := 0
		for n < min(len(records), longestRun) && records[n].Kind == commitlog.KindMessage {
			n++
		}
		if n == 0 {
			n = 1
			s.applyToAll(records[:n])
		} else {
			s.Expiries.Add(records[:n]) // first, so that a query which finds a message finds its expiry
			s.table.Place(records[:n], s.index)
			s.KeyOrder.Add(records[:n])
		}
		records = records[n:]
	}
}

func (s *Set) applyToAll(records []commitlog.Record) {
	r := &records[0]
	if _, ok := cursors.Rescheduled(r); ok {
		s.lastReschedule.Store(r.Position)
	}
	s.Reservations.apply(r)
	mayCompact := r.Kind == commitlog.KindSettings && !s.KeyOrder.Takes(r)
	for _, v := range s.before {
		v.Apply(records)
	}
	if mayCompact && s.KeyOrder.Takes(r) {
		s.KeyOrder.Begin(r)
	}
	s.table.Place(records, s.index)
	for _, v := range s.after {
		v.Apply(records)
	}
}

func (s *Set) index(records []commitlog.Record, places []queuetable.Place) {
	s.Queues.Add(records, places)
	s.Times.Add(records, places)
	s.Keys.Add(records, places)
	for i := range records {
		if r := &records[i]; r.Kind.Queued() || r.Kind == commitlog.KindStub {
			s.vacancies.Occupy(string(r.Queue))
		}
	}
}

// Replay is Apply in the form that the log calls.
func (s *Set) Replay(r *commitlog.Record) error {
	s.Apply(view.One(r))
	return nil
}

// Freeze sets aside what has been applied. Whatever was frozen before has been flushed.
func (s *Set) Freeze() {
	for _, v := range s.All {
		v.Freeze()
	}
	s.table.Freeze()
	s.InFiles = 0
}

// Flush writes what is frozen to durable files. The pacer may be nil.
func (s *Set) Flush(pacer *pace.Pacer) error {
	for _, v := range s.All {
		if err := v.Flush(pacer); err != nil {
			return err
		}
	}
	return nil
}

// MaxFileBytes returns the size that a view's files should stay under, which is segment.bytes.
func (s *Set) MaxFileBytes() int64 {
	const least = 1 << 20 // that a user can set. Tests have smaller segments, and still need merges.
	return max(int64(s.Settings.Get("", settings.SegmentBytes)), least)
}

// Merge merges each view's files into ones of at most segment.bytes, and reports whether any changed.
func (s *Set) Merge(ctx context.Context, m view.Merging) (merged bool, err error) {
	m.MaxBytes = min(m.MaxBytes, s.MaxFileBytes())
	if m.All {
		defer s.forgetVacancies()
	}
	for _, v := range s.All {
		did, err := v.Merge(ctx, m)
		merged = merged || did
		if err != nil {
			return merged, err
		}
	}
	return merged, nil
}

// Check verifies every checksum of every view's files.
func (s *Set) Check() (err error) {
	for _, v := range s.All {
		err = errors.Join(err, v.Check())
	}
	return err
}

// Describe returns a checkpoint of the files as they are.
func (s *Set) Describe(id commitlog.StoreID) *checkpoint.Checkpoint {
	c := &checkpoint.Checkpoint{ID: id, Position: s.InFiles}
	for _, v := range s.All {
		c.Views = append(c.Views, checkpoint.View{Name: v.Directory().Name(), Files: v.Files()})
	}
	return c
}

// Sweep removes the view files that are neither in use nor named by the checkpoint on disk.
func (s *Set) Sweep(onDisk *checkpoint.Checkpoint) (err error) {
	for _, v := range s.All {
		named, _ := onDisk.Files(v.Directory().Name())
		err = errors.Join(err, v.Directory().Sweep(named))
	}
	return err
}

// CheckSwept fails if the last Sweep has left a file for later, because another process has it open.
func (s *Set) CheckSwept() (err error) {
	for _, v := range s.All {
		err = errors.Join(err, v.Directory().CheckSwept())
	}
	return err
}

// FileBytes returns the size of a view's files.
func FileBytes(v view.View) (bytes int64) {
	for _, f := range v.Files() {
		bytes += f.Bytes
	}
	return bytes
}

// Close turns new queries away.
func (s *Set) Close() {
	for _, v := range s.All {
		v.Close()
	}
}
