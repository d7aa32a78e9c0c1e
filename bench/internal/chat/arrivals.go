package chat

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// The conversation of rank r has the weight 1 / (r + rankOffset).
	rankOffset = 100
	// The messages' own clock has so many a second, however fast they are sent.
	messagesPerSecond = 1000
	// meanGap lies between the messages of a burst.
	meanGap = 20 * time.Second
	// One message in lateOneIn carries a time that is up to mostLate behind the clock.
	lateOneIn = 100
	mostLate  = time.Minute
	// startNanos is the clock's first reading, in 2026.
	startNanos = 1_780_000_000 * int64(time.Second)
)

// An arrival is the sending of one message.
type arrival struct {
	rank      rank
	unixNanos int64
}

// arrivals is an endless, seeded sequence of messages in bursts.
type arrivals struct {
	random        *rand.Rand
	conversations int
	meanBurst     int

	nextBurst int64       // when the next burst starts
	pending   arrivalHeap // the next message of each burst that is under way
}

func newArrivals(seed uint64, conversations, meanBurst int) *arrivals {
	return &arrivals{
		random: rand.New(rand.NewPCG(seed, 1)), conversations: conversations, meanBurst: meanBurst, nextBurst: startNanos,
	}
}

func (a *arrivals) next() arrival {
	if len(a.pending) == 0 || a.nextBurst < a.pending[0].unixNanos {
		heap.Push(&a.pending, arrival{a.pickRank(), a.nextBurst})
		a.nextBurst += a.wait(time.Second * time.Duration(a.meanBurst) / messagesPerSecond)
	}
	first := a.pending[0]
	if a.random.IntN(a.meanBurst) == 0 {
		heap.Pop(&a.pending)
	} else {
		a.pending[0].unixNanos += a.wait(meanGap)
		heap.Fix(&a.pending, 0)
	}
	if a.random.IntN(lateOneIn) == 0 {
		first.unixNanos -= a.random.Int64N(int64(mostLate))
	}
	return first
}

// wait returns the nanoseconds until an event that is as likely at any time.
func (a *arrivals) wait(mean time.Duration) int64 {
	return int64(a.random.ExpFloat64() * float64(mean))
}

// pickRank draws a conversation by its weight, through the inverse of the weights' integral.
func (a *arrivals) pickRank() rank {
	ratio := float64(a.conversations+rankOffset) / rankOffset
	r := int(rankOffset*math.Pow(ratio, a.random.Float64())) - rankOffset
	return rank(min(r, a.conversations-1))
}

// An arrivalHeap has the earliest arrival first.
type arrivalHeap []arrival

func (h arrivalHeap) Len() int           { return len(h) }
func (h arrivalHeap) Less(i, j int) bool { return h[i].unixNanos < h[j].unixNanos }
func (h arrivalHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *arrivalHeap) Push(x any)        { *h = append(*h, x.(arrival)) }

func (h *arrivalHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
