// Package raftlog stores what Raft needs to be durable: a node's entries, its vote and its cluster's members.
//
// It is a second commit log, and so has the first one's checksums, group commit and recovery. docs/formats/raft.md
// lists its records.
//
// # Invariants
//
//   - Nothing is overwritten. A new entry supersedes any earlier entry with the same or a higher index. For each other
//     kind of record, the latest one applies.
//   - An update is one batch, so a crash keeps all of it or none.
//   - The state in memory changes only by applying records, with the same code for a write and for recovery.
package raftlog

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"sync"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// LargeBytes is the size above which an entry is large.
const LargeBytes = 1 << 20

// Config says where a Log is.
type Config struct {
	FS           vfs.FS
	Dir          string
	SegmentBytes int64
	Now          func() commitlog.Stamp
	Logger       *slog.Logger
}

// A Point identifies an entry by its index and term.
type Point struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
}

// A Vote is Raft's hard state: the current term, the member voted for in it, and the commit index.
type Vote struct{ Term, For, Commit uint64 }

// An Update is what Save makes durable, all or none of it. Each part is optional.
type Update struct {
	// Snapshot drops every entry, for a snapshot that covers the log up to a point.
	Snapshot *Point
	Entries  []*raftpb.Entry
	Vote     *Vote
	Members  []byte // opaque
}

// A slot locates an entry in the commit log.
type slot struct {
	term     uint64
	position commitlog.Position
	bytes    int64 // of all its records
}

// A Log is an open Raft log. It is safe for concurrent use. Its locks are taken in the order trimMu, writeMu, mu.
type Log struct {
	config Config
	log    *commitlog.Log
	writer *commitlog.Writer

	trimMu  sync.Mutex // allows one trim at a time
	writeMu sync.Mutex // makes records take effect in the order in which they are appended

	mu      sync.RWMutex
	base    Point  // the last entry that has been trimmed
	slots   []slot // of the entries after it
	vote    Vote
	members []byte
	// latest holds the position of the latest trim, vote and members record, which a trim must keep.
	latest map[commitlog.QueueName]commitlog.Position
	// held is the large entry that was saved last, until Release. Raft and the applier are both about to read it.
	held *raftpb.Entry
}

// Create makes a log that holds one update.
func Create(c Config, id commitlog.StoreID, first Update) error {
	if err := commitlog.Create(c.FS, c.Dir, id); err != nil {
		return err
	}
	l, err := open(c, id)
	if err != nil {
		return err
	}
	return errors.Join(l.Save(first), l.Close())
}

// Open recovers a log. It fails with errs.Damaged if bytes that were durable are wrong or missing.
func Open(c Config) (*Log, error) {
	id, err := commitlog.Identify(c.FS, c.Dir)
	if errors.Is(err, errs.NotStore) || errors.Is(err, fs.ErrNotExist) {
		return nil, &errs.Damage{File: c.Dir, Reason: "the Raft log has no segment that can be read"}
	}
	if err != nil {
		return nil, err
	}
	l, err := open(c, id)
	if err != nil {
		return nil, err
	}
	if l.members == nil || l.vote.Commit > l.last() {
		return nil, errors.Join(&errs.Damage{File: c.Dir, Reason: "the Raft log has lost its end"}, l.Close())
	}
	return l, nil
}

func open(c Config, id commitlog.StoreID) (*Log, error) {
	const openSegments = 4
	log, err := commitlog.Open(commitlog.Config{
		FS: c.FS, Dir: c.Dir, ID: id, MaxOpenSegments: openSegments, Logger: c.Logger,
	})
	if err != nil {
		return nil, err
	}
	l := &Log{config: c, log: log, latest: map[commitlog.QueueName]commitlog.Position{}}
	if err := l.recover(); err != nil {
		log.Close()
		return nil, err
	}
	return l, nil
}

// recover replays the records, cuts a torn tail and starts the writer.
func (l *Log) recover() error {
	r := replay{Log: l}
	tail, err := l.log.Replay(commitlog.Origin, commitlog.Origin, r.apply)
	if err != nil {
		return err
	}
	if err := r.finish(); err != nil {
		return err
	}
	limits := commitlog.Limits{SegmentBytes: l.config.SegmentBytes, SegmentAge: forever}
	l.writer, err = l.log.StartWriting(tail, commitlog.WriterConfig{Limits: limits, RoomLow: func() {}})
	return err
}

// Close releases the files.
func (l *Log) Close() error {
	defer l.log.Close()
	err := l.SyncDurableMark()
	if errors.Is(err, errs.WriteFailed) { // An earlier call has returned this failure.
		err = nil
	}
	return errors.Join(err, l.writer.Close())
}

// SyncDurableMark records that everything written so far is durable, so that recovery cannot mistake its corruption for
// a torn tail.
func (l *Log) SyncDurableMark() error { return l.writer.SyncDurableMark() }

// Save returns once an update is durable. After errs.NoSpace it may be called again. The caller must not change the
// entries afterwards.
func (l *Log) Save(u Update) error {
	if err := l.write(func() []commitlog.Record { return l.recordsOf(u) }); err != nil {
		return err
	}
	for _, e := range u.Entries {
		if len(e.GetData()) > LargeBytes {
			l.hold(e)
		}
	}
	return l.writer.Sync(context.Background(), l.writer.Written())
}

func (l *Log) hold(e *raftpb.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = e
}

// Release says that the entries up to an index have been applied, and so need not stay in memory.
func (l *Log) Release(index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held.GetIndex() <= index {
		l.held = nil
	}
}

// write appends the records that plan returns as one batch, and applies them to the state in memory. It does not sync.
// It calls plan under writeMu, so no other write comes between the two.
func (l *Log) write(plan func() []commitlog.Record) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	records := plan()
	now := l.config.Now()
	if len(records) == 0 {
		return nil
	}
	for i := range records {
		records[i].Kind = commitlog.KindMessage
		records[i].StoredAt = now
	}
	need, err := l.writer.Append(records)
	for errors.Is(err, commitlog.ErrNoRoom) {
		if err := l.writer.MakeRoom(context.Background(), need); err != nil {
			return err
		}
		need, err = l.writer.Append(records)
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	r := replay{Log: l, first: l.base.Index + 1}
	for i := range records {
		if err := r.apply(&records[i]); err != nil {
			return errors.Join(err, r.finish())
		}
	}
	return r.finish()
}

// Saved returns the last entry that has been trimmed, the vote and the members.
func (l *Log) Saved() (Point, Vote, []byte) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.base, l.vote, l.members
}

func (l *Log) last() uint64 { return l.base.Index + uint64(len(l.slots)) }

// FirstIndex implements raft.Storage. It returns the index that follows the last trimmed entry.
func (l *Log) FirstIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.base.Index + 1, nil
}

// LastIndex implements raft.Storage. It never fails.
func (l *Log) LastIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.last(), nil
}

// Term implements raft.Storage. It also knows the term of the last trimmed entry.
func (l *Log) Term(index uint64) (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	switch {
	case index < l.base.Index:
		return 0, raft.ErrCompacted
	case index > l.last():
		return 0, raft.ErrUnavailable
	case index == l.base.Index:
		return l.base.Term, nil
	}
	return l.slots[index-l.base.Index-1].term, nil
}

// Entries implements raft.Storage. It reads the entries from low up to but excluding high, as many as fit in maxBytes
// and at least one.
func (l *Log) Entries(low, high, maxBytes uint64) (entries []*raftpb.Entry, err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	switch {
	case low <= l.base.Index:
		return nil, raft.ErrCompacted
	case high > l.last()+1:
		return nil, raft.ErrUnavailable
	}
	var reader commitlog.Reader
	err = reader.Use(l.log, func() error {
		var bytes uint64
		for i, s := range l.slots[low-l.base.Index-1 : high-l.base.Index-1] {
			bytes += uint64(s.bytes)
			if bytes > maxBytes && len(entries) > 0 {
				break
			}
			if l.held != nil && l.held.GetIndex() == low+uint64(i) {
				entries = append(entries, l.held)
				continue
			}
			entry, err := readEntry(&reader, s)
			if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
		return nil
	})
	return slices.Clip(entries), err
}

// EntryBytes returns about the size of the entry at an index, or zero if the log does not have it.
func (l *Log) EntryBytes(index uint64) int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if index <= l.base.Index || index > l.last() {
		return 0
	}
	return int(l.slots[index-l.base.Index-1].bytes)
}
