package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/cleaner"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/effort"
	"github.com/braidlog/braid/internal/view/viewset"
)

const shedCap = 1 << 20

// openShedding opens a store that drops its oldest messages at a small cap.
func openShedding(t *testing.T) *rig {
	r := open(t, newDisk(), "/s", segmentBytes(shedCap/4))
	r.configure(map[string]string{"store.max.bytes": fmt.Sprint(shedCap), "store.full.policy": "drop.oldest"})
	return r
}

func (r *rig) liveMessages() (n int64) {
	check(r.t, r.Queues(context.Background(), "", "", func(i viewset.Info) bool {
		n += i.Messages
		return true
	}))
	return n
}

func sized(queue commitlog.QueueName, bytes int) commitlog.Record {
	return commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Body: make([]byte, bytes)}
}

// schedule stores so many bytes of messages that are not due, and that no cap drops.
func (r *rig) schedule(bytes int) {
	const each = 1000
	later := command.WriteOptions{Due: commitlog.StampOf(r.clock.Add(24 * time.Hour)).Time(), Scheduled: true}
	var c command.Command
	for range bytes / each {
		c.Add(sized(queue, each), later)
	}
	check(r.t, errorOf(r.Submit(r.t.Context(), &c, nil)))
}

func TestSheddingNeverMakesTheStoreLarger(t *testing.T) {
	const perBatch = 100
	for _, body := range effort.Choose([]int{100, 1000}, []int{20, 100, 200, 1000}) {
		r := openShedding(t)
		var refusal error
		for n := 0; n < 20_000 && refusal == nil; n += perBatch {
			var c command.Command
			for i := range perBatch {
				c.Records = append(c.Records, sized(commitlog.JoinName("chat", fmt.Sprintf("user%05d", n+i)), body))
			}
			before := r.liveMessages()
			_, refusal = r.Submit(t.Context(), &c, nil)
			if after := r.liveMessages(); body <= 100 && after < before {
				t.Fatalf("bodies of %d bytes: %d of %d messages are left, whose drop frees nothing", body, after, before)
			}
			if used := r.space.used(); used > shedCap+shedCap/4 {
				t.Fatalf("bodies of %d bytes: the store has grown to %d bytes", body, used)
			}
		}
		if !errors.Is(refusal, errs.StoreFull) {
			t.Errorf("bodies of %d bytes: with ever more queues, the last write returns %v", body, refusal)
		}
	}
}

func TestSheddingDropsNothingForAWriteThatWouldStillNotFit(t *testing.T) {
	r := openShedding(t)
	r.schedule(shedCap / 2)
	r.fill(0, 1000)
	if err := r.write(t.Context(), sized(queue, shedCap*3/4)); !errors.Is(err, errs.StoreFull) {
		t.Errorf("the write returns %v", err)
	}
	r.wantOffsets(0, 1000)
}

func TestOneSheddingMakesRoomBehindTheStoresOwnRecords(t *testing.T) {
	r := openShedding(t)
	r.schedule(shedCap / 4)
	for r.space.excess(1000) < 0 {
		for r.space.excess(1000) < 0 {
			check(t, r.write(t.Context(), sized(queue, 500)))
		}
		check(t, r.Checkpoint(t.Context())) // which replaces the estimate of the views' size
	}
	excess := func() int64 { return r.space.excess(1000) }
	_, err := r.cleaner.Shed(t.Context(), excess, shedCap/headroomFraction)
	check(t, err)
	if room := -excess(); room < shedCap/headroomFraction/2 || room > shedCap/headroomFraction*2 {
		t.Errorf("there is room for %d bytes, under a cap of %d", room, shedCap)
	}
}

// A futileStore's rewrites free no byte, as where a packed segment's overhead outweighs a few small messages.
type futileStore struct{ cleaner.Store }

func (futileStore) Rewrite(context.Context, commitlog.Rewrite) (int64, error) {
	return math.MaxInt32, nil
}

func TestAWriteIsRefusedOnlyOnceSheddingDropsNoMore(t *testing.T) {
	const bytes = shedCap / 2
	r := openShedding(t)
	for r.space.excess(bytes) < shedCap/16 {
		check(t, r.write(t.Context(), sized(queue, 1000)))
	}
	check(t, r.Checkpoint(t.Context()))
	r.space.cleaner = cleaner.New(r.Expiry, futileStore{r.cleanerStore()}, 0)
	for {
		before := r.liveMessages()
		err := r.space.makeRoom(t.Context(), bytes)
		dropped := before - r.liveMessages()
		if errors.Is(err, errs.StoreFull) && dropped == 0 {
			return
		}
		if err != nil || dropped == 0 {
			t.Fatalf("making room drops %d of %d messages, and returns %v", dropped, before, err)
		}
	}
}
