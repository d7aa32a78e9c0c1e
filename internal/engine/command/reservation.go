package command

import (
	"encoding/hex"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Reserve returns the record that keeps a queue's offsets below next for messages that name their own, as those of an
// import do. The queue's next offset stays as it is until another message comes, which skips what is left of them.
func Reserve(queue commitlog.QueueName, next commitlog.Offset) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindStub, Queue: reservationOf(queue), Offset: next}
}

// reservationOf returns the name of a queue's reservation. It has a digest of the queue's name, which an erasure may
// have to remove.
func reservationOf(queue commitlog.QueueName) commitlog.QueueName {
	digest := dedupe.InQueue(queue, "")
	return viewset.ReservationPrefix + commitlog.QueueName(hex.EncodeToString(digest[:]))
}

// skipReserved raises a queue's next offset past those that are reserved.
func (b *Batch) skipReserved(queue commitlog.QueueName) error {
	reservations := &b.Views.Reservations
	if b.rehearses || reservations.Highest() == 0 {
		return nil
	}
	next, err := b.nextOf(queue)
	if err != nil || next >= reservations.Highest() {
		return err
	}
	if reserved := reservations.Offset(reservationOf(queue)); next < reserved {
		b.Skips = true
		b.setNext(queue, reserved)
	}
	return nil
}
