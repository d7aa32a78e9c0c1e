package repair

import (
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/pending"
)

// A receipt that outlived its message would answer a retry with "duplicate", and so keep the sender from making the
// loss good. A repair therefore kills the receipt of a lost message, and in the receipts of a batch it marks the lost
// messages as forgotten.

// noteReceipts keeps a copy of a record of receipts if its messages may be lost. Those precede it in its batch, so they
// are intact unless the last hole reaches into that batch. Only a replacement lies elsewhere.
func (a *assessment) noteReceipts(r *commitlog.Record) {
	if len(a.holes) > a.holesPassed {
		a.holesPassed = len(a.holes)
		a.afterHole = r.StoredAt
	}
	if r.Kind == commitlog.KindReceipt && len(a.holes) > 0 && (r.OwnTime || r.StoredAt == a.afterHole) {
		a.suspects = append(a.suspects, suspect{
			position: r.Position, replaces: r.OwnTime, receipts: dedupe.AppendReceipts(nil, r),
			record: command.ReplaceReceipts(r, r.Queue, nil),
		})
	}
}

// A suspect is an intact record of receipts whose messages may be lost.
type suspect struct {
	position commitlog.Position
	replaces bool // it was written apart from its messages
	receipts []dedupe.Receipt
	record   commitlog.Record // with its queue, offset, key and window
}

// forgetLostMessages adds to a repair's records those that take the lost messages out of the receipts.
func (a *assessment) forgetLostMessages(records []commitlog.Record) ([]commitlog.Record, error) {
	dead := map[commitlog.QueueName][]commitlog.Offset{}
	var replacements []commitlog.Record
	for _, s := range a.suspects {
		changed, err := a.forgetLost(&s)
		if err != nil {
			return nil, err
		}
		if !changed {
			continue
		}
		dead[s.record.Queue] = append(dead[s.record.Queue], s.record.Offset)
		if slices.ContainsFunc(s.receipts, func(r dedupe.Receipt) bool { return !r.Forgotten() }) {
			replacements = append(replacements, command.ReplaceReceipts(&s.record, dedupe.Queues, s.receipts))
		}
	}
	for _, queue := range slices.Sorted(maps.Keys(dead)) {
		records = append(records, compaction.RangesOf(dead[queue]).Marks(commitlog.KindDead, queue)...)
	}
	next, err := a.nextAfter(records, dedupe.Queues)
	for i := range replacements {
		replacements[i].Offset = next + commitlog.Offset(i)
	}
	return append(records, replacements...), err
}

// forgetLost marks the lost messages among a live suspect's receipts as forgotten, and reports whether there are any.
func (a *assessment) forgetLost(s *suspect) (changed bool, _ error) {
	dead, err := a.views.IsDead(s.record.Queue, s.record.Offset)
	if err != nil || dead {
		return false, err
	}
	for i, r := range s.receipts {
		lost, err := a.isMessageLost(s, r)
		if err != nil {
			return false, err
		}
		if lost {
			s.receipts[i] = r.Forget()
			changed = true
		}
	}
	return changed, nil
}

// isMessageLost reports whether one of a suspect's receipts is of a message that is lost, and was not dead anyway.
func (a *assessment) isMessageLost(s *suspect, r dedupe.Receipt) (bool, error) {
	switch {
	case r.Deleted, r.Queue == "" && s.replaces:
		return false, nil
	case r.Queue == "": // It names no queue, but comes directly after its message.
		return a.lostEnds[s.position] || s.position > a.saved && a.lost(s.position-1), nil
	case r.Scheduled:
		r.Queue = pending.Scheduled
	}
	next, err := a.views.Queues.Next(r.Queue, consumequeue.Unbounded)
	if err != nil || r.Offset < next {
		return a.lostOffsets[r.Queue].Contains(r.Offset), err
	}
	dead, err := a.views.IsDead(r.Queue, r.Offset)
	return !dead, err
}
