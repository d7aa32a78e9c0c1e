package raftlog

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/wire"
)

// Each kind of record has a queue of its own.
const (
	// An entry's Offset is its index, and its Key holds its term and type.
	entryQueue commitlog.QueueName = "raft\x00entry"
	// A record in moreQueue holds the next part of the entry before it.
	moreQueue commitlog.QueueName = "raft\x00more"
	// A trim's Offset is the last index that is dropped. Its Key holds that entry's term, and whether all later entries
	// are dropped too.
	trimQueue commitlog.QueueName = "raft\x00trim"
	// A vote's Key holds the fields of a Vote.
	voteQueue commitlog.QueueName = "raft\x00vote"
	// The Body of a record in membersQueue is Update.Members.
	membersQueue commitlog.QueueName = "raft\x00members"
)

const (
	// maxPartBytes limits the part of an entry in one record. The size of a segment limits it too.
	maxPartBytes = 1 << 20

	forever time.Duration = math.MaxInt64
)

func trimRecord(to Point, all bool) commitlog.Record {
	key := wire.Buffer(nil).Int(int64(to.Term)).Bool(all)
	return commitlog.Record{Queue: trimQueue, Offset: commitlog.Offset(to.Index), Key: key}
}

// recordsOf encodes an update. It splits a large entry over several records.
func (l *Log) recordsOf(u Update) (records []commitlog.Record) {
	if u.Snapshot != nil {
		records = append(records, trimRecord(*u.Snapshot, true))
	}
	for _, e := range u.Entries {
		key := wire.Buffer(nil).Int(int64(e.GetTerm())).Int(int64(e.GetType()))
		data := e.GetData()
		partBytes := int(min(l.config.SegmentBytes, maxPartBytes))
		first := min(len(data), partBytes)
		records = append(records, commitlog.Record{
			Queue: entryQueue, Offset: commitlog.Offset(e.GetIndex()), Key: key, Body: data[:first],
		})
		for part := range slices.Chunk(data[first:], partBytes) {
			records = append(records, commitlog.Record{Queue: moreQueue, Body: part})
		}
	}
	if v := u.Vote; v != nil {
		key := wire.Buffer(nil).Int(int64(v.Term)).Int(int64(v.For)).Int(int64(v.Commit))
		records = append(records, commitlog.Record{Queue: voteQueue, Key: key})
	}
	if u.Members != nil {
		records = append(records, commitlog.Record{Queue: membersQueue, Body: u.Members})
	}
	return records
}

// A replay applies records to a Log's state in memory. A trim may have removed any entry that is no longer needed, so
// the slots need not start right after the base until finish has been called.
type replay struct {
	*Log
	first uint64 // the index of the first slot
}

func (p *replay) apply(r *commitlog.Record) error {
	key := wire.Read(r.Key)
	index := uint64(r.Offset)
	switch r.Queue {
	case entryQueue:
		if index <= p.held.GetIndex() { // It is superseded.
			p.held = nil
		}
		if index < p.first || index > p.first+uint64(len(p.slots)) {
			p.first = index
		}
		p.slots = append(p.slots[:index-p.first], slot{uint64(key.Int()), r.Position, int64(r.Size)})
	case moreQueue:
		if len(p.slots) > 0 {
			p.slots[len(p.slots)-1].bytes += int64(r.Size)
		}
	case trimQueue:
		p.base = Point{index, uint64(key.Int())}
		if key.Bool() {
			p.slots = nil
			p.held = nil
		}
	case voteQueue:
		p.vote = Vote{uint64(key.Int()), uint64(key.Int()), uint64(key.Int())}
	case membersQueue:
		p.members = bytes.Clone(r.Body)
	default:
		if r.Kind.FrameOnly() {
			return nil
		}
		key.Fail()
	}
	if !key.OK() {
		reason := fmt.Sprintf("the record at position %d is none of a Raft log's", r.Position)
		return &errs.Damage{File: p.config.Dir, Reason: reason}
	}
	if r.Queue != entryQueue && r.Queue != moreQueue {
		p.latest[r.Queue] = r.Position
	}
	return nil
}

// finish drops the slots up to the base, and fails if entries are missing between the base and the first slot.
func (p *replay) finish() error {
	if len(p.slots) == 0 {
		return nil
	}
	if p.first > p.base.Index+1 {
		reason := fmt.Sprintf("the Raft log lacks entries %d to %d", p.base.Index+1, p.first-1)
		return &errs.Damage{File: p.config.Dir, Reason: reason}
	}
	p.slots = p.slots[min(p.base.Index+1-p.first, uint64(len(p.slots))):]
	return nil
}

// readEntry reads the records of one entry, and joins their bodies.
func readEntry(reader *commitlog.Reader, s slot) (*raftpb.Entry, error) {
	var r commitlog.Record
	if err := reader.Read(commitlog.Location{Position: s.position}, &r); err != nil {
		return nil, err
	}
	key := wire.Read(r.Key)
	e := &raftpb.Entry{Index: new(uint64(r.Offset))}
	e.Term = new(uint64(key.Int()))
	e.Type = new(raftpb.EntryType(key.Int()))
	if len(r.Body) > 0 {
		e.Data = append(make([]byte, 0, s.bytes), r.Body...)
	}
	for r.End() < s.position+commitlog.Position(s.bytes) {
		if err := reader.Read(commitlog.Location{Position: r.End()}, &r); err != nil {
			return nil, err
		}
		e.Data = append(e.Data, r.Body...)
	}
	return e, nil
}
