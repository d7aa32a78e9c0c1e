package crashtest

import (
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

const forgedWorkload workload = 1

// forge writes one writer's operations, with the last, which is a batch, replaced by what tamper
// makes of it. The journal has them all acknowledged.
func forge(t *testing.T, tamper func(op []envelope) []envelope) (*braid.Store, *journal) {
	s := session{store: open(t, t.TempDir(), braid.Options{Async: true})}
	j := &journal{}
	for seq, last := 0, false; !last; seq++ {
		op := forgedWorkload.op(opID{seq: seq})
		e := event{Kind: acknowledged, Offsets: make([]braid.Offset, len(op))}
		if last = seq >= 50 && len(op) > 1; last {
			op = tamper(op)
		}
		if len(op) > 0 {
			receipts, err := s.send(t.Context(), op)
			must(t, err)
			for i := range min(len(receipts), len(e.Offsets)) {
				e.Offsets[i], e.StoredAt = receipts[i].Offset, receipts[i].StoredAt.UnixNano()
			}
		}
		j.record(e)
	}
	return s.store, j
}

func untouched(op []envelope) []envelope { return op }

func TestAuditCatchesAWrongStore(t *testing.T) {
	alter := func(change func(*envelope)) func([]envelope) []envelope {
		return func(op []envelope) []envelope {
			change(&op[0])
			return op
		}
	}
	for want, tamper := range map[string]func([]envelope) []envelope{
		"is missing":        func([]envelope) []envelope { return nil },
		"is torn":           func(op []envelope) []envelope { return op[1:] },
		"repeats":           func(op []envelope) []envelope { return append(op, op[0]) },
		"never written":     func(op []envelope) []envelope { return append(op, envelope{to: op[0].to}) },
		"never begun":       func(op []envelope) []envelope { return append(op, forgedWorkload.op(opID{seq: 999})...) },
		"wrong queue":       alter(func(e *envelope) { e.to.Queue = "elsewhere" }),
		"wrong key":         alter(func(e *envelope) { e.Key = []byte{} }),
		"wrong body":        alter(func(e *envelope) { e.Body = append(e.Body, 0) }),
		"wrong lookup keys": alter(func(e *envelope) { e.LookupKeys = [][]byte{{1}} }),
		"wrong headers":     alter(func(e *envelope) { e.Headers[0].Key = "other" }),
		"wrong tag":         alter(func(e *envelope) { e.Tag = "other" }),
		"wrong time":        alter(func(e *envelope) { e.Time = e.Time.Add(time.Nanosecond) }),
	} {
		t.Run(want, func(t *testing.T) {
			s, j := forge(t, tamper)
			wantViolation(t, audit(t.Context(), s, refmodel.NewStore(), forgedWorkload, []*journal{j}, &Result{}), want)
		})
	}
}

func TestAuditHoldsTheStoreToItsAnswers(t *testing.T) {
	for want, tamper := range map[string]func(*journal){
		"has moved": func(j *journal) { j.acks[0][9].offsets[0]++ },
		"was refused": func(j *journal) {
			j.acked[0]--
			j.acks[0] = j.acks[0][:j.acked[0]]
			j.record(event{Kind: refused})
		},
	} {
		t.Run(want, func(t *testing.T) {
			s, j := forge(t, untouched)
			tamper(j)
			wantViolation(t, audit(t.Context(), s, refmodel.NewStore(), forgedWorkload, []*journal{j}, &Result{}), want)
		})
	}
}

// Each check has to notice, on its own, a message that the model has and the store lacks.
func TestEveryQueryCatchesALostMessage(t *testing.T) {
	ctx := t.Context()
	s, j := forge(t, untouched)
	m := refmodel.NewStore()
	must(t, audit(ctx, s, m, forgedWorkload, []*journal{j}, &Result{}))
	must(t, verify(ctx, s, m, refmodel.Scope{Sample: m.History}))

	name := m.History[0].Queue
	m.Add(&braid.Record{
		Topic: name.Topic, Queue: name.Queue, Offset: m.Next(name),
		Message: braid.Message{Key: []byte("lost"), Body: []byte("lost"), Time: epoch.AddDate(1, 0, 0)},
	})
	v := refmodel.Verifier{Store: s, Model: m, Scope: refmodel.Scope{Sample: m.History}}
	for i, check := range checks(v) {
		if check(ctx) == nil {
			t.Errorf("check %d noticed nothing", i)
		}
	}
}
