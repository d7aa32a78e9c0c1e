package crashtest

import (
	"time"

	"github.com/braidlog/braid"
)

// A phase is how far a session has come.
type phase int

const (
	starting phase = iota
	opening
	writing
	closing
	closed
)

type eventKind int

const (
	entered      eventKind = iota // the session is in Phase
	acknowledged                  // Writer's next operation returned Offsets and StoredAt
	syncBegan                     // Writer is about to call Sync
	syncEnded                     // that call succeeded
	refused                       // Writer's next operation failed with Error, and stored nothing
	failed                        // any other call failed with Error
	powerFailing                  // from the parent: the power may be off for whatever follows
)

// An event is one report from a session.
type event struct {
	Kind     eventKind
	Phase    phase          `json:",omitzero"`
	Writer   int            `json:",omitzero"`
	Offsets  []braid.Offset `json:",omitzero"`
	StoredAt int64          `json:",omitzero"` // in Unix nanoseconds
	Error    string         `json:",omitzero"`
}

// An ack is what the store answered to one operation.
type ack struct {
	offsets  []braid.Offset
	storedAt time.Time
}

// An opCounts is a number of operations for each writer and the churner, counted from its first.
type opCounts [writers + 1]int

// A journal is what a session reported, and so what the store owes.
type journal struct {
	session int
	async   bool

	acks    [writers + 1][]ack
	stopped [writers + 1]bool // by a refusal, so it left no operation in flight
	cut     bool              // the power failed under the session

	// These stand still once the power is failing, since a dead disk can promise nothing.
	phase   phase
	failure string                // the first error
	acked   opCounts              // survives the death of the process
	durable opCounts              // survives a power cut; durable <= acked
	syncing [writers + 1]opCounts // acked, when each writer last called Sync
	synced  bool                  // a sync has ended, which covers earlier sessions too
}

// record takes the session's events, in the order that they were reported.
func (j *journal) record(e event) {
	switch e.Kind {
	case acknowledged:
		j.acks[e.Writer] = append(j.acks[e.Writer], ack{e.Offsets, time.Unix(0, e.StoredAt)})
	case refused:
		j.stopped[e.Writer] = true
	case powerFailing:
		j.cut = true
	}
	if j.cut {
		return
	}
	switch e.Kind {
	case entered:
		j.phase = e.Phase
		if j.phase == closed {
			j.noteDurable(j.acked)
		}
	case acknowledged:
		j.acked[e.Writer]++
		if !j.async {
			j.noteDurable(j.acked)
		}
	case syncBegan:
		j.syncing[e.Writer] = j.acked
	case syncEnded:
		j.noteDurable(j.syncing[e.Writer])
	case refused, failed:
		if j.failure == "" {
			j.failure = e.Error
		}
	}
}

func (j *journal) noteDurable(t opCounts) {
	j.synced = true
	for w, n := range t {
		j.durable[w] = max(j.durable[w], n)
	}
}

// operations returns how many have been acknowledged, besides the churner's.
func (j *journal) operations() (n int) {
	for _, acked := range j.acked[:writers] {
		n += acked
	}
	return n
}

// begun returns how many operations of a writer may have reached the store.
func (j *journal) begun(writer int) int {
	if j.stopped[writer] {
		return len(j.acks[writer])
	}
	return len(j.acks[writer]) + 1
}

// owed returns the operations that must be in the store, given the sessions that came after.
func (j *journal) owed(later []*journal) opCounts {
	cut := j.cut
	for _, l := range later {
		if cut || l.synced {
			break
		}
		cut = l.cut
	}
	if cut {
		return j.durable
	}
	return j.acked
}
