package crashtest

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// An auditor determines what some sessions did to a store.
type auditor struct {
	workload workload
	totals   *Result
	// unexplained holds the new records that no journal has accounted for yet.
	unexplained map[messageID]*braid.Record
}

// audit checks that what a store holds beyond the model is what the sessions since may have left:
// all that they are owed, and otherwise only whole operations that they had begun. It adds those
// messages to the model, and counts them in totals.
func audit(
	ctx context.Context, s *braid.Store, m *refmodel.Store, w workload, journals []*journal, totals *Result,
) error {
	records, err := readNew(ctx, s, m)
	if err != nil {
		return err
	}
	a := auditor{workload: w, totals: totals, unexplained: map[messageID]*braid.Record{}}
	for _, r := range records {
		id, ok := identify(&r.Message)
		if !ok {
			return violationf("%v was never written", refmodel.FingerprintOf(r))
		}
		if first := a.unexplained[id]; first != nil {
			return violationf("%v repeats %v", refmodel.FingerprintOf(r), refmodel.FingerprintOf(first))
		}
		a.unexplained[id] = r
	}
	for i, j := range journals {
		owed := j.owed(journals[i+1:])
		for writer := range writers {
			if err := a.explainWriter(j, writer, owed[writer]); err != nil {
				return err
			}
		}
	}
	for _, r := range records {
		if id, _ := identify(&r.Message); a.unexplained[id] != nil {
			return violationf("%v is from %v, which was refused, lost earlier or never begun", refmodel.FingerprintOf(r), id.op)
		}
		m.Add(r)
	}
	return nil
}

// readNew returns the records past the ends of the model's queues, each queue's in order.
func readNew(ctx context.Context, s *braid.Store, m *refmodel.Store) (records []*braid.Record, err error) {
	for info, err := range s.Queues(ctx, "") {
		if err != nil {
			return nil, violationf("list the queues: %w", err)
		}
		if isChurned(info.Topic) {
			continue
		}
		name := refmodel.QueueName{Topic: info.Topic, Queue: info.Queue}
		next := m.Next(name)
		for r, err := range name.In(s).Read(ctx, next) {
			if err != nil {
				return nil, violationf("read %v at offset %d: %w", name, next, err)
			}
			if refmodel.QueueOf(&r) != name || r.Offset != next {
				return nil, violationf("%v has %v in place of offset %d", name, refmodel.FingerprintOf(&r), next)
			}
			records = append(records, &r)
			next++
		}
	}
	return records, nil
}

// explainWriter accounts for one writer's operations. Those that survive have to be its first, for
// each was in the log before the next began.
func (a *auditor) explainWriter(j *journal, writer, owed int) error {
	acks, lost := j.acks[writer], false
	for seq := range j.begun(writer) {
		id := opID{j.session, writer, seq}
		op := a.workload.op(id)
		found := a.take(id, len(op))
		switch {
		case len(found) == 0 && seq < owed:
			return violationf("%v is missing: it was acknowledged at %v offset %d", id, op[0].to, acks[seq].offsets[0])
		case len(found) == 0:
			lost = true
			if seq < j.acked[writer] {
				a.totals.Vanished += int64(len(op))
			}
			continue
		case len(found) < len(op):
			return violationf("%v is torn: %d of its %d messages are there", id, len(found), len(op))
		case lost:
			return violationf("%v outlived the write before it", id)
		}
		var answer *ack
		count := &a.totals.InFlight
		if seq < len(acks) {
			answer = &acks[seq]
			count = &a.totals.Acknowledged
		}
		if err := compareOp(id, op, found, answer); err != nil {
			return err
		}
		for _, r := range found {
			*count++
			a.totals.Bytes += int64(len(r.Body))
		}
	}
	return nil
}

// take removes an operation's records from the unexplained, and returns them in order.
func (a *auditor) take(op opID, parts int) (found []*braid.Record) {
	for part := range parts {
		id := messageID{op, part}
		if r := a.unexplained[id]; r != nil {
			found = append(found, r)
			delete(a.unexplained, id)
		}
	}
	return found
}

// compareOp compares an operation's records with what was sent and, unless answer is nil, with
// what the store answered.
func compareOp(id opID, op []envelope, found []*braid.Record, answer *ack) error {
	for part, r := range found {
		if field := difference(&op[part], r); field != "" {
			return violationf("%v, from %v, has the wrong %s", refmodel.FingerprintOf(r), id, field)
		}
		if answer != nil && (r.Offset != answer.offsets[part] || !r.StoredAt.Equal(answer.storedAt)) {
			return violationf("%v, stored at %s, has moved: it was acknowledged at offset %d, stored at %s",
				refmodel.FingerprintOf(r),
				r.StoredAt.Format(time.RFC3339Nano), answer.offsets[part], answer.storedAt.UTC().Format(time.RFC3339Nano))
		}
	}
	return nil
}

// difference names a field in which a record is not the message that was sent, if there is one.
func difference(sent *envelope, r *braid.Record) string {
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	sameHeader := func(a, b braid.Header) bool { return a.Key == b.Key && same(a.Value, b.Value) }
	when := sent.Time
	if when.IsZero() {
		when = r.StoredAt
	}
	switch {
	case refmodel.QueueOf(r) != sent.to:
		return "queue"
	case !same(r.Key, sent.Key):
		return "key"
	case !same(r.Body, sent.Body):
		return "body"
	case !slices.EqualFunc(r.LookupKeys, sent.LookupKeys, same):
		return "lookup keys"
	case !slices.EqualFunc(r.Headers, sent.Headers, sameHeader):
		return "headers"
	case r.Tag != sent.Tag:
		return "tag"
	case !r.Time.Equal(when):
		return "time"
	}
	return ""
}
