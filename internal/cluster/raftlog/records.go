package raftlog

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/wire"
)

// The sorts of record, which their queues tell apart.
const (
	entryQueue   commitlog.QueueName = "raft\x00entry"   // Offset is the index; Key the term and the type
	moreQueue    commitlog.QueueName = "raft\x00more"    // the next part of the entry before it
	trimQueue    commitlog.QueueName = "raft\x00trim"    // Offset is an index; Key its term, and whether later entries go too
	voteQueue    commitlog.QueueName = "raft\x00vote"    // Key is the term, the vote and the commit index
	membersQueue commitlog.QueueName = "raft\x00members" // Body
)

const (
	// maxPartBytes is the most of an entry that one record takes, if a segment is as large.
	maxPartBytes = 16 << 20

	forever time.Duration = math.MaxInt64
)

func trimRecord(to Point, all bool) commitlog.Record {
	return commitlog.Record{Queue: trimQueue, Offset: commitlog.Offset(to.Index), Key: wire.Buffer(nil).Int(int64(to.Term)).Bool(all)}
}

func (l *Log) recordsOf(u Update) (records []commitlog.Record) {
	if u.Restart != nil {
		records = append(records, trimRecord(*u.Restart, true))
	}
	for _, e := range u.Entries {
		r := commitlog.Record{Queue: entryQueue, Offset: commitlog.Offset(e.GetIndex()), Key: wire.Buffer(nil).Int(int64(e.GetTerm())).Int(int64(e.GetType()))}
		for data := e.GetData(); r.Queue == entryQueue || len(data) > 0; r = (commitlog.Record{Queue: moreQueue}) {
			n := min(int64(len(data)), l.config.SegmentBytes, maxPartBytes)
			r.Body, data = data[:n], data[n:]
			records = append(records, r)
		}
	}
	if v := u.Vote; v != nil {
		records = append(records, commitlog.Record{Queue: voteQueue, Key: wire.Buffer(nil).Int(int64(v.Term)).Int(int64(v.For)).Int(int64(v.Commit))})
	}
	if u.Members != nil {
		records = append(records, commitlog.Record{Queue: membersQueue, Body: u.Members})
	}
	return records
}

// A replay gives records their effect. Trimming may have removed any entry that is no longer needed, so the
// slots need not start at the base until it has finished.
type replay struct {
	*Log
	first uint64 // the index of the first slot
}

func (p *replay) take(r *commitlog.Record) error {
	key, index := wire.Read(r.Key), uint64(r.Offset)
	switch r.Queue {
	case entryQueue:
		if index < p.first || index > p.first+uint64(len(p.slots)) {
			p.first = index
		}
		p.slots = append(p.slots[:index-p.first], slot{uint64(key.Int()), r.Position, int64(r.Size)})
	case moreQueue:
		if len(p.slots) > 0 {
			p.slots[len(p.slots)-1].bytes += int64(r.Size)
		}
	case trimQueue:
		if p.base = (Point{index, uint64(key.Int())}); key.Bool() {
			p.slots = nil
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
		return &errs.Damage{File: p.config.Dir, Reason: fmt.Sprintf("the record at position %d is none of a Raft log's", r.Position)}
	}
	if r.Queue != entryQueue && r.Queue != moreQueue {
		p.inForce[r.Queue] = r.Position
	}
	return nil
}

func (p *replay) finish() error {
	if len(p.slots) == 0 {
		return nil
	}
	if p.first > p.base.Index+1 {
		return &errs.Damage{File: p.config.Dir, Reason: fmt.Sprintf("the Raft log lacks entries %d to %d", p.base.Index+1, p.first-1)}
	}
	p.slots = p.slots[min(p.base.Index+1-p.first, uint64(len(p.slots))):]
	return nil
}

func readEntry(reader *commitlog.Reader, s slot) (*raftpb.Entry, error) {
	var r commitlog.Record
	if err := reader.Read(commitlog.Location{Position: s.position}, &r); err != nil {
		return nil, err
	}
	key := wire.Read(r.Key)
	e := &raftpb.Entry{Index: new(uint64(r.Offset)), Term: new(uint64(key.Int())), Type: new(raftpb.EntryType(key.Int()))}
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
