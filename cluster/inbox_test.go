package cluster_test

import (
	"errors"
	"iter"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func TestAnInboxIsFollowedOnOneNodeAndGoesOnFromAnother(t *testing.T) {
	r := newRig(t, 3, nil)
	ctx, leader, follower, third := t.Context(), r.nodes[0], r.nodes[1], r.nodes[2]
	r.lead(leader)
	next, stop := iter.Pull2(follower.Topic("t").Inbox("bob").Follow(ctx, ""))
	defer stop()
	var token braid.Token
	want := func(kind braid.ChangeKind) {
		t.Helper()
		c, err, _ := next()
		if err != nil || c.Kind != kind {
			t.Fatalf("got %+v, %v, want a change of the kind %s", c, err, kind)
		}
		token = c.Token()
	}
	must(t, third.Queue("t", "q").Cursor("bob").Advance(ctx, braid.End))
	want(braid.ChangeJoined)
	leader.put(t, "q", "kept")
	want(braid.ChangeMessage)
	must(t, third.Topic("t").Inbox("bob").MarkRead(ctx, "q", braid.End))
	want(braid.ChangeCursor)
	scheduled, err := third.Queue("t", "q").Append(ctx, braid.Message{}, braid.DeliverAt(time.Now().Add(time.Hour)))
	must(t, err)
	want(braid.ChangeScheduled)
	_, err = third.Queue("t", "q").Append(ctx, braid.Message{Body: []byte("expired"), ExpiresAt: time.Now()})
	must(t, err)
	for _, n := range r.nodes {
		n.want(t, "q", "kept")
	}
	want(braid.ChangeDeleted)

	r.stop(leader)
	r.lead(third)
	var b braid.Batch
	must(t, errors.Join(b.CancelScheduled(scheduled.ID()), b.DeleteAt("t", "q", 0), b.DeleteCursor(third.Queue("t", "q").Cursor("bob"))))
	_, err = third.Write(ctx, &b)
	must(t, err)
	wantError(t, follower.Topic("t").Inbox("bob").MarkRead(ctx, "q", braid.End), braid.ErrNotFound)
	r.start(leader)
	changes, err := leader.Topic("t").Inbox("bob").Changes(ctx, token, 10)
	must(t, err)
	if len(changes.List) != 2 || changes.List[0].Kind != braid.ChangeDeleted || changes.List[1].Kind != braid.ChangeLeft {
		t.Errorf("the node that was down gives %+v", changes)
	}
	want(braid.ChangeDeleted)
	want(braid.ChangeLeft)
	r.wantEqual()
	r.wantNoSnapshots()
}

func TestConditionsOnKeysHoldAcrossNodes(t *testing.T) {
	const keys = 10
	r := newRig(t, 3, nil)
	ctx := t.Context()
	must(t, r.nodes[0].Configure(ctx, "t", map[string]string{"cleanup.policy": "compact"}))
	var want []string
	for i := range keys {
		m := braid.Message{Key: []byte(strconv.Itoa(i)), Body: []byte("x")}
		offset := insertThroughAll(t, r, m)
		if i%2 == 0 {
			want = append(want, string(m.Key))
		} else {
			editWhileDeleting(t, r, m, offset)
		}
	}
	for _, n := range r.nodes {
		var got []string
		for record, err := range n.Queue("t", "q").Keys(ctx) {
			must(t, err)
			got = append(got, string(record.Key))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got the keys %q, want %q", got, want)
		}
	}
	r.wantEqual()
	r.wantNoSnapshots()
}

// insertThroughAll inserts a message through all nodes at once, and returns the offset of the one that succeeds.
func insertThroughAll(t *testing.T, r *rig, m braid.Message) braid.Offset {
	inserted := make(chan braid.Offset, len(r.nodes))
	var running sync.WaitGroup
	for _, n := range r.nodes {
		running.Go(func() {
			receipt, err := n.Queue("t", "q").Append(t.Context(), m, braid.ExpectAbsent())
			if err == nil {
				inserted <- receipt.Offset
			} else {
				wantError(t, err, braid.ErrConflict)
			}
		})
	}
	running.Wait()
	if len(inserted) != 1 {
		t.Fatalf("%d inserts have succeeded", len(inserted))
	}
	return <-inserted
}

// editWhileDeleting edits a message through one node until its deletion through another has ended that.
func editWhileDeleting(t *testing.T, r *rig, m braid.Message, latest braid.Offset) {
	var editing sync.WaitGroup
	defer editing.Wait()
	editing.Go(func() {
		for range 100 {
			receipt, err := r.nodes[1].Queue("t", "q").Append(t.Context(), m, braid.ExpectLatest(latest))
			if err != nil {
				wantError(t, err, braid.ErrConflict)
				return
			}
			latest = receipt.Offset
		}
	})
	_, err := r.nodes[2].Queue("t", "q").DeleteKey(t.Context(), m.Key)
	must(t, err)
}
