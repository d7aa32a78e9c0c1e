// Package raftlog keeps what Raft needs to be durable: a node's entries, its vote and its cluster's members.
//
// It is a second commit log, and so has the first one's checksums, group commit and recovery. Nothing is
// ever overwritten. An entry takes the place of any earlier one with its index, and of all after that; of the
// other records, the last of each sort holds. docs/formats/raft.md lists them.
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

// Config says where a Log is.
type Config struct {
	FS           vfs.FS
	Dir          string
	SegmentBytes int64
	Now          func() commitlog.Stamp
	Logger       *slog.Logger
}

// A Point is an entry's place.
type Point struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
}

// A Vote is Raft's hard state.
type Vote struct{ Term, For, Commit uint64 }

// An Update is what Save makes durable, all or none of it. Each part is optional.
type Update struct {
	// Restart drops every entry, for a snapshot that covers the log up to a point.
	Restart *Point
	Entries []*raftpb.Entry
	Vote    *Vote
	Members []byte // opaque
}

// A slot is where an entry lies.
type slot struct {
	term     uint64
	position commitlog.Position
	bytes    int64 // of all its records
}

// A Log is safe for concurrent use.
type Log struct {
	config Config
	log    *commitlog.Log
	writer *commitlog.Writer

	reclaiming sync.Mutex // comes before writing
	writing    sync.Mutex // keeps the records in the order of their effects, and comes before mu

	mu      sync.RWMutex
	base    Point  // the last entry that has been trimmed
	slots   []slot // of the entries after it
	vote    Vote
	members []byte
	// inForce is where the last record of each sort but the entries is.
	inForce map[commitlog.QueueName]commitlog.Position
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
	if err == nil && (l.members == nil || l.vote.Commit > l.last()) {
		return nil, errors.Join(&errs.Damage{File: c.Dir, Reason: "the Raft log has lost its end"}, l.Close())
	}
	return l, err
}

func open(c Config, id commitlog.StoreID) (*Log, error) {
	const openSegments = 4
	log, err := commitlog.Open(commitlog.Config{FS: c.FS, Dir: c.Dir, ID: id, MaxOpenSegments: openSegments, Logger: c.Logger})
	if err != nil {
		return nil, err
	}
	l := &Log{config: c, log: log, inForce: map[commitlog.QueueName]commitlog.Position{}}
	r := replay{Log: l}
	tail, err := log.Replay(commitlog.Origin, commitlog.Origin, r.take)
	if err == nil {
		err = r.finish()
	}
	if err == nil {
		limits := commitlog.Limits{SegmentBytes: c.SegmentBytes, SegmentAge: forever}
		l.writer, err = log.StartWriting(tail, commitlog.WriterConfig{Limits: limits, RoomLow: func() {}})
	}
	if err != nil {
		log.Close()
		return nil, err
	}
	return l, nil
}

// Close releases the files.
func (l *Log) Close() error {
	defer l.log.Close()
	err := l.SyncDurableMark()
	if errors.Is(err, errs.WriteFailed) { // which has been reported
		err = nil
	}
	return errors.Join(err, l.writer.Close())
}

// SyncDurableMark notes that all so far is durable, so that damage to it cannot pass for a torn tail.
func (l *Log) SyncDurableMark() error { return l.writer.SyncDurableMark() }

// Save returns once an update is durable. After errs.NoSpace it may be called again.
func (l *Log) Save(u Update) error {
	if err := l.write(func() []commitlog.Record { return l.recordsOf(u) }); err != nil {
		return err
	}
	return l.writer.Sync(context.Background(), l.writer.Written())
}

// write appends the records that plan returns, and gives them effect with the code that a replay uses.
func (l *Log) write(plan func() []commitlog.Record) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	records, now := plan(), l.config.Now()
	if len(records) == 0 {
		return nil
	}
	for i := range records {
		records[i].Kind, records[i].StoredAt = commitlog.KindMessage, now
	}
	need, err := l.writer.Append(records)
	for errors.Is(err, commitlog.ErrNoRoom) {
		if err = l.writer.MakeRoom(context.Background(), need); err == nil {
			need, err = l.writer.Append(records)
		}
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	r := replay{Log: l, first: l.base.Index + 1}
	for i := 0; i < len(records) && err == nil; i++ {
		err = r.take(&records[i])
	}
	return errors.Join(err, r.finish())
}

// Saved returns the last entry that has been trimmed, the vote and the members.
func (l *Log) Saved() (Point, Vote, []byte) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.base, l.vote, l.members
}

func (l *Log) last() uint64 { return l.base.Index + uint64(len(l.slots)) }

// FirstIndex is that of raft.Storage.
func (l *Log) FirstIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.base.Index + 1, nil
}

// LastIndex is that of raft.Storage.
func (l *Log) LastIndex() (uint64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.last(), nil
}

// Term is that of raft.Storage.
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

// Entries is that of raft.Storage.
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
		for _, s := range l.slots[low-l.base.Index-1 : high-l.base.Index-1] {
			if bytes += uint64(s.bytes); bytes > maxBytes && len(entries) > 0 {
				break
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
