package chat

import (
	"math/rand/v2"

	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	// recentMessages is how far back a reader's interest goes: about a minute of the messages' clock.
	recentMessages = 1 << 16
	// mostUnread bounds how far a cursor of the history is behind.
	mostUnread = 5
)

// A world is the state of a workload: what has been sent, and who will send next.
type world struct {
	content
	ledger
	size     Size
	arrivals *arrivals
	random   *rand.Rand

	used   []rank // the conversations that the history has messages in
	recent []rank // of the last arrivals, as a ring
	sent   int    // arrivals so far
}

func newWorld(o *Orders) (*world, error) {
	t, err := harness.ReadText(o.TextPath, o.Size.Messages, o.Workload.Envelope)
	if err != nil {
		return nil, err
	}
	w := &world{
		content:  content{t, o.Seed, rank(o.Size.Conversations / roomsPerUser), o.Workload.Envelope},
		size:     o.Size,
		arrivals: newArrivals(o.Seed, o.Size.Conversations, o.Workload.MeanBurst),
		random:   rand.New(rand.NewPCG(o.Seed, 2)),
		recent:   make([]rank, min(recentMessages, o.Size.Messages)),
	}
	w.rooms = make([]room, o.Size.Conversations)
	return w, nil
}

// arrive returns the next message to send.
func (w *world) arrive() arrival {
	a := w.arrivals.next()
	w.recent[w.sent%len(w.recent)] = a.rank
	w.sent++
	return a
}

// replayHistory enters the history in the ledger, and visits each of its messages.
func (w *world) replayHistory(visit func(a arrival, offset Offset) error) error {
	latest := make([]int64, len(w.rooms))
	for range w.size.Messages {
		a := w.arrive()
		room := &w.rooms[a.rank]
		offset := room.next.Add(1) - 1
		if offset == 0 {
			w.used = append(w.used, a.rank)
		}
		at := w.exactTime(a.rank, Offset(offset), a.unixNanos)
		if at > latest[a.rank] && w.random.Int32N(offset+1) == 0 {
			room.sample = offset
			room.sampleTime = at
		}
		latest[a.rank] = max(latest[a.rank], at)
		if err := visit(a, Offset(offset)); err != nil {
			return err
		}
	}
	for _, r := range w.used {
		room := &w.rooms[r]
		for which := range members {
			next := max(room.next.Load()-w.random.Int32N(mostUnread+1), 0)
			room.cursorOffered[which].Store(next + 1)
			room.cursorStored[which].Store(next + 1)
		}
	}
	return nil
}
