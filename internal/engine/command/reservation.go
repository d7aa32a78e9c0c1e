package command

import (
	"encoding/hex"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Reserve returns the record that keeps a queue's offsets below next for messages that name their own, as those of an
// import do. The queue's end stays where it is until another message comes, which skips what is left of them.
func Reserve(queue commitlog.QueueName, next commitlog.Offset) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindStub, Queue: ReservationOf(queue), Offset: next}
}

// ReservationOf returns the name of a queue's reservation. It has a digest of the queue's name, which an erasure may
// have to remove.
func ReservationOf(queue commitlog.QueueName) commitlog.QueueName {
	digest := dedupe.InQueue(queue, "")
	return viewset.ReservationPrefix + commitlog.QueueName(hex.EncodeToString(digest[:]))
}

// pastReserved returns the offset that an append gets in a queue that ends at an offset.
func (b *Batch) pastReserved(queue commitlog.QueueName, end commitlog.Offset) commitlog.Offset {
	reservations := &b.Views.Reservations
	if end >= reservations.Highest() {
		return end
	}
	return max(end, reservations.Offset(ReservationOf(queue)))
}

// skipReserved raises a queue's next offset past those that are reserved.
func (b *Batch) skipReserved(queue commitlog.QueueName) error {
	if b.rehearses || b.Views.Reservations.Highest() == 0 {
		return nil
	}
	end, err := b.nextOf(queue)
	if err != nil {
		return err
	}
	if next := b.pastReserved(queue, end); next > end {
		b.Skips = true
		b.setNext(queue, next)
	}
	return nil
}
