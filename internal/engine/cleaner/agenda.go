package cleaner

import (
	"container/heap"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
)

// maxRemembered bounds each of the cleaner's lists of queues, to about 30 MiB.
const maxRemembered = 1 << 18

// An agenda is the queues that the cleaner has to visit, and when. Whatever it lacks is made up for by a visit to all
// queues, which is where its zero value starts. It is safe for concurrent use.
type agenda struct {
	mu     sync.Mutex
	byName map[commitlog.QueueName]*appointment
	byTime appointments
	// horizon is the time from which queues may be due that are not listed.
	horizon   commitlog.Stamp
	scannedAt commitlog.Stamp // when the last visit to all queues began
	// reconfigured has the prefixes of the queues whose settings have changed.
	reconfigured map[commitlog.QueueName]bool

	// The times above hold only while the clock runs on from here.
	latest commitlog.Stamp
	hold   command.Clock // without its Now; zero if there is none
}

type appointment struct {
	queue commitlog.QueueName
	due   commitlog.Stamp
	index int
}

// appointments is a heap, with the earliest first.
type appointments []*appointment

func (h appointments) Len() int           { return len(h) }
func (h appointments) Less(i, j int) bool { return h[i].due < h[j].due }

func (h appointments) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index = i
	h[j].index = j
}

func (h *appointments) Push(x any) {
	a, _ := x.(*appointment)
	a.index = len(*h)
	*h = append(*h, a)
}

func (h *appointments) Pop() any {
	last := (*h)[len(*h)-1]
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return last
}

// add has a queue visited by some time.
func (a *agenda) add(queue commitlog.QueueName, due commitlog.Stamp) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.addLocked(queue, due)
}

// addFor has a record's queue visited by some time, and reports whether nothing else was due by then.
func (a *agenda) addFor(r *commitlog.Record, due commitlog.Stamp) (first bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	first = due < a.nextLocked()
	a.latest = max(a.latest, r.StoredAt)
	a.addLocked(r.Queue, due)
	return first
}

func (a *agenda) addLocked(queue commitlog.QueueName, due commitlog.Stamp) {
	if due >= a.horizon {
		return
	}
	if known := a.byName[queue]; known != nil {
		if due < known.due {
			known.due = due
			heap.Fix(&a.byTime, known.index)
		}
		return
	}
	if a.byName == nil {
		a.byName = map[commitlog.QueueName]*appointment{}
	}
	added := &appointment{queue: queue, due: due}
	a.byName[queue] = added
	heap.Push(&a.byTime, added)
	if len(a.byTime) > maxRemembered {
		a.halve()
	}
}

// halve leaves the later half of the queues to a visit to all.
func (a *agenda) halve() {
	var kept appointments
	for len(kept) < len(a.byTime) {
		earliest, _ := heap.Pop(&a.byTime).(*appointment)
		kept.Push(earliest)
	}
	a.horizon = a.byTime[0].due
	for _, later := range a.byTime {
		delete(a.byName, later.queue)
	}
	a.byTime = kept
}

// reconfigure has all queues with a prefix visited, since their settings have changed.
func (a *agenda) reconfigure(prefix commitlog.QueueName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reconfigured == nil {
		a.reconfigured = map[commitlog.QueueName]bool{}
	}
	a.reconfigured[prefix] = true
}

// noteHold has all queues visited once a hold, which may be keeping some from being due, has ended or moved.
func (a *agenda) noteHold(clock command.Clock) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.noteHoldLocked(clock)
}

func (a *agenda) noteHoldLocked(clock command.Clock) {
	var hold command.Clock
	if clock.Held() {
		hold = command.Clock{Expiry: clock.Expiry, LeaptTo: clock.LeaptTo}
	}
	if a.hold != hold && a.hold != (command.Clock{}) {
		a.horizon = 0
	}
	a.hold = hold
}

// forget has all queues visited.
func (a *agenda) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.horizon = 0
}

// next returns when take next has work, if it starts a visit to all queues so far ahead.
func (a *agenda) next(ahead time.Duration) commitlog.Stamp {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.reconfigured) > 0 {
		return 0
	}
	return min(a.nextLocked(), a.scanTime(ahead))
}

// scanTime returns when the next visit to all queues starts. One that would be no later than the last does not start
// ahead, since it would leave the horizon where it is.
func (a *agenda) scanTime(ahead time.Duration) commitlog.Stamp {
	if early := a.horizon.Add(-ahead); a.horizon != commitlog.Never && early > a.scannedAt {
		return early
	}
	return a.horizon
}

func (a *agenda) isReconfigured() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.reconfigured) > 0
}

// summary returns until when nothing is due, or zero if that is not known.
func (a *agenda) summary() checkpoint.Expiry {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.reconfigured) > 0 || a.hold != (command.Clock{}) {
		return checkpoint.Expiry{}
	}
	return checkpoint.Expiry{From: a.latest, Until: a.nextLocked()}
}

// resume takes up a summary.
func (a *agenda) resume(saved checkpoint.Expiry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.latest = saved.From
	a.horizon = saved.Until
}

func (a *agenda) nextLocked() commitlog.Stamp {
	if len(a.byTime) == 0 {
		return a.horizon
	}
	return min(a.horizon, a.byTime[0].due)
}

// take removes and returns the queues that are due, and apart from them the prefixes of those whose settings have
// changed. It starts a visit to all queues ahead of its horizon by some time. The visitor adds each queue again that will
// be due later.
func (a *agenda) take(readClock func() command.Clock, ahead time.Duration) (due, reconfigured visits) {
	a.mu.Lock()
	defer a.mu.Unlock()
	clock := readClock() // under the lock, so that no record has a later time unless the clock has been set back
	if clock.Now < a.latest {
		a.horizon = 0
	}
	a.latest = clock.Now
	a.noteHoldLocked(clock)
	reconfigured.prefixes = slices.Sorted(maps.Keys(a.reconfigured))
	a.reconfigured = nil
	if a.scanTime(ahead) <= clock.Now {
		a.byName = nil
		a.byTime = nil
		a.horizon = commitlog.Never
		a.scannedAt = clock.Now
		return visitsTo(""), reconfigured
	}
	for len(a.byTime) > 0 && a.byTime[0].due <= clock.Now {
		earliest, _ := heap.Pop(&a.byTime).(*appointment)
		delete(a.byName, earliest.queue)
		due.names = append(due.names, earliest.queue)
	}
	slices.Sort(due.names)
	return due, reconfigured
}

// putBack undoes a take whose visits have not all been made.
func (a *agenda) putBack(due, reconfigured visits) {
	for _, name := range due.names {
		a.add(name, 0)
	}
	if len(due.prefixes) > 0 {
		a.forget()
	}
	for _, prefix := range reconfigured.prefixes {
		a.reconfigure(prefix)
	}
}
