package integration_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A syncCounter is an engine.Observer.
type syncCounter struct{ atomic.Int64 }

func (c *syncCounter) Synced(time.Duration)          { c.Add(1) }
func (*syncCounter) Wrote(time.Duration, int, error) {}
func (*syncCounter) Cleaned(time.Duration, error)    {}

func TestHealthyGroupSyncsOnceForEachTurn(t *testing.T) {
	t.Parallel()
	const queues, turns = 5, 4
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, durable)
		for q := range queues {
			s.putBatch("t", strconv.Itoa(q), numbered(turns*256)...)
		}
		synctest.Wait() // for the sync that Open schedules, which would count if it ran late
		var syncs syncCounter
		engine.Of(s.Store).Observe(&syncs)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{Workers: 1}, succeed)
		wantEqual(t, "attempts", len(g.take()), queues*turns*256)
		g.stop()
		wantAtMost(t, "syncs", syncs.Load(), queues*turns)
	})
}

// A worker reads the message for its dead letter outside the append lock, so a deletion can come between
// that and the write.
func TestDeadLetterOfADeletedMessageIsRefusedUnderTheLock(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.put("t", "q", text("private"))
	var c command.Command
	id := cursors.ID{Group: "g", Queue: commitlog.JoinName("t", "q")}
	c.AddGuardedMove(id, cursors.Value{Offset: 1}, command.Guard{From: cursors.State{Offset: cursors.None}, Message: 0})
	c.Add(commitlog.Record{Kind: commitlog.KindMessage, Queue: commitlog.JoinName("g.dead-letters", "q"), Body: []byte("private")}, command.WriteOptions{})
	var sent command.Command
	check(t, sent.Decode(c.Encode()))

	must(s.Queue("t", "q").DeleteAt(t.Context(), 0))(t)
	wantError(t, "the write", errorOf(engine.Of(s.Store).Submit(t.Context(), &sent, nil)), command.ErrOutdated)
	wantBodies(t, "dead letters", s.Queue("g.dead-letters", "q"))
}
