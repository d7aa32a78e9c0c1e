package viewset

import (
	"strings"
	"sync/atomic"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
)

// ReservationPrefix starts the names of the internal queues that each hold one reservation, as the offset of a stub.
const ReservationPrefix = commitlog.InternalPrefix + "reservations\x00"

// Reservations has the offset of each reservation, by the name of its internal queue. Appends consult it, so it is all
// in memory; only an import of an incomplete source makes any. Only Highest may run beside Apply.
type Reservations struct {
	offsets map[commitlog.QueueName]commitlog.Offset
	highest atomic.Int64
}

// Highest returns the highest offset of any reservation, or 0.
func (r *Reservations) Highest() commitlog.Offset { return commitlog.Offset(r.highest.Load()) }

// Offset returns the offset of a reservation, or 0.
func (r *Reservations) Offset(name commitlog.QueueName) commitlog.Offset { return r.offsets[name] }

func (r *Reservations) apply(record *commitlog.Record) {
	if record.Kind == commitlog.KindStub && strings.HasPrefix(string(record.Queue), string(ReservationPrefix)) {
		r.raise(record.Queue, record.Offset)
	}
}

func (r *Reservations) raise(name commitlog.QueueName, offset commitlog.Offset) {
	if r.offsets == nil {
		r.offsets = map[commitlog.QueueName]commitlog.Offset{}
	}
	r.offsets[commitlog.QueueName(strings.Clone(string(name)))] = max(r.offsets[name], offset)
	r.highest.Store(int64(max(r.Highest(), offset)))
}

// loadReservations reads those that the views' files hold.
func (s *Set) loadReservations() error {
	return s.EachQueue(ReservationPrefix, func(name commitlog.QueueName) error {
		offset, err := s.Queues.Next(name, consumequeue.Unbounded)
		if err != nil {
			return err
		}
		s.Reservations.raise(name, offset)
		return nil
	})
}
