//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/braidlog/braid"
)

// A mirror is a copy of the billing group's inbox of orders, which one life keeps from the inbox's changes alone.
type mirror struct {
	token  braid.Token
	queues map[string]*mirroredQueue
}

type mirroredQueue struct {
	cursor, from braid.Offset
	messages     map[braid.Offset]bool
	next         braid.Offset // past the last message that has come
}

func (a *app) inbox() *braid.Inbox { return a.store.Topic(orders.String()).Inbox(billingGroup) }

func (a *app) followInbox(ctx context.Context) error {
	for c, err := range a.inbox().Follow(ctx, "") {
		if err != nil {
			return err
		}
		if err := a.mirror.take(&c); err != nil {
			return err
		}
	}
	return errors.New("it ended")
}

// take applies a change. The group leaves no queue and has nothing scheduled, and a kill loses no write.
func (m *mirror) take(c *braid.Change) error {
	m.token = c.Token()
	switch q := m.queues[c.Queue]; {
	case c.Kind == braid.ChangeJoined && q == nil:
		m.queues[c.Queue] = &mirroredQueue{c.Offset, c.Offset, map[braid.Offset]bool{}, c.Offset}
	case c.Kind == braid.ChangeCursor && q != nil:
		q.cursor = c.Offset
	case c.Kind == braid.ChangeMessage && q != nil && c.Offset >= q.next:
		q.messages[c.Offset] = true
		q.next = c.Offset + 1
	case c.Kind == braid.ChangeDeleted && q != nil:
		maps.DeleteFunc(q.messages, func(offset braid.Offset, _ bool) bool {
			covers := func(r braid.OffsetRange) bool { return r.First <= offset && offset <= r.Last }
			return slices.ContainsFunc(c.Deleted, covers)
		})
	default:
		return fmt.Errorf("the change %q of %s at offset %d is out of place", c.Kind, c.Queue, c.Offset)
	}
	return nil
}

// checkMirror brings the mirror up to date once nothing writes to the orders, and compares it with the queries.
func (a *app) checkMirror(ctx context.Context) error {
	for caughtUp := false; !caughtUp; {
		changes, err := a.inbox().Changes(ctx, a.mirror.token, 100)
		for i := range changes.List {
			err = errors.Join(err, a.mirror.take(&changes.List[i]))
		}
		if err != nil {
			return err
		}
		a.mirror.token = changes.Next
		caughtUp = changes.CaughtUp
	}
	listed := 0
	for c, err := range a.inbox().List(ctx) {
		if err != nil {
			return err
		}
		if err := a.checkMirrorOf(ctx, &c); err != nil {
			return err
		}
		listed++
	}
	if listed != len(a.mirror.queues) {
		return fmt.Errorf("the mirror has %d queues, want %d", len(a.mirror.queues), listed)
	}
	return nil
}

func (a *app) checkMirrorOf(ctx context.Context, c *braid.Conversation) error {
	got := a.mirror.queues[c.Queue]
	if got == nil {
		return fmt.Errorf("the mirror lacks %s", c.Queue)
	}
	want := &mirroredQueue{c.Cursor, got.from, map[braid.Offset]bool{}, got.next}
	for r, err := range a.store.Queue(c.Topic, c.Queue).Read(ctx, braid.Start) {
		if err != nil {
			return err
		}
		if r.Offset >= got.from {
			want.messages[r.Offset] = true
		}
	}
	if !reflect.DeepEqual(got, want) {
		return fmt.Errorf("the mirror of %s is %+v, want %+v", c.Queue, got, want)
	}
	return nil
}
