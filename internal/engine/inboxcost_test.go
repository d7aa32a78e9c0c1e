package engine

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/cursors"
)

// A callCost is what one call takes, once the store is warm. See meteredRig for the steps.
type callCost struct{ steps, allocations float64 }

// costOf takes the least of several turns. The cache admits blocks in another goroutine, and until that has run, each
// read of a block allocates.
func (m *meteredRig) costOf(call func()) callCost {
	const turns, runs = 10, 5
	least := callCost{math.Inf(1), math.Inf(1)}
	for range turns {
		runtime.Gosched()
		before := m.hashes.Load()
		least.allocations = min(least.allocations, testing.AllocsPerRun(runs-1, call)) // which makes one more call first
		least.steps = min(least.steps, float64(m.hashes.Load()-before)/runs)
	}
	return least
}

// wantLevel leaves room for the race detector, under which a sync.Pool loses items at random.
func wantLevel(t *testing.T, what string, small, large callCost) {
	t.Helper()
	if large.steps > 1.2*small.steps || large.allocations > 1.2*small.allocations+10 {
		t.Errorf("%s costs %+v in the larger store, and %+v in the smaller", what, large, small)
	}
}

const (
	// Bob is in bobsRooms. Each has bobsMessages, of which he has yet to hear of all but the first.
	bobsRooms, bobsMessages = 50, 4
	inboxPage               = 20
)

// inboxCosts returns the costs of Bob's calls, beside other users who have so many rooms for each of his.
func inboxCosts(t *testing.T, othersPerRoom int) map[string]callCost {
	m := openMetered(t)
	stride := 1 + othersPerRoom
	rooms, topic := bobsRooms*stride, commitlog.JoinName(room(0).Topic(), "")
	m.put(rooms, func(i int) commitlog.Record {
		group := "bob"
		if i%stride != 0 {
			group = fmt.Sprint("user ", i%100)
		}
		return command.Move(cursors.ID{Group: group, Queue: room(i)}, cursors.Value{})
	})
	now := func() query.Token {
		token, err := m.TokenNow(t.Context())
		check(t, err)
		return token
	}
	m.put(rooms, inRoom)
	behind := now()
	m.put(rooms*(bobsMessages-1), func(i int) commitlog.Record { return inRoom(i % rooms) })
	upToDate := now()
	m.put(bobsRooms*othersPerRoom, func(i int) commitlog.Record { return inRoom(i/othersPerRoom*stride + 1) })
	m.settle()
	m.reopen()

	sync := func(after query.Token, want int) {
		f, got := query.Feed{Scope: topic, Group: "bob", Deletions: true}, 0
		check(t, m.Resume(t.Context(), &f, after))
		check(t, m.Changes(t.Context(), &f, func(*query.Change) bool {
			got++
			return true
		}))
		if got != want || !f.Reached(m.Visible()) {
			t.Fatalf("one call has given %d changes, want all %d", got, want)
		}
	}
	list := func() {
		l, listed := query.InboxListing{Group: "bob", Topic: topic, MaxUnread: math.MaxInt64}, 0
		check(t, m.Inbox(t.Context(), &l, func(c *query.Conversation) bool {
			listed++
			if want := room((bobsRooms - listed) * stride); c.Queue != want || c.Unread != bobsMessages {
				t.Fatalf("the list has %+v, want %q with %d unread", c, want, bobsMessages)
			}
			return listed < inboxPage
		}))
		if listed != inboxPage {
			t.Fatalf("the page has %d conversations", listed)
		}
	}
	return map[string]callCost{
		"the first page":          m.costOf(list),
		"a sync with nothing new": m.costOf(func() { sync(upToDate, 0) }),
		"a sync with changes":     m.costOf(func() { sync(behind, bobsRooms*(bobsMessages-1)) }),
	}
}

func TestAnInboxPaysNothingForOtherUsers(t *testing.T) {
	small, large := inboxCosts(t, 2), inboxCosts(t, 40)
	for what := range small {
		wantLevel(t, what, small[what], large[what])
	}
	if steps := large["a sync with nothing new"].steps; steps >= bobsRooms {
		t.Errorf("a sync with nothing new takes %g steps, so it searches for each of %d rooms", steps, bobsRooms)
	}
}

// costOfKeys returns the cost of a page from the middle of so many keys.
func costOfKeys(t *testing.T, keys int, inFiles bool) callCost {
	m := openMetered(t)
	m.configure(map[string]string{"cleanup.policy": "compact"})
	key := func(i int) []byte { return fmt.Appendf(nil, "key %06d", i) }
	m.put(keys, func(i int) commitlog.Record {
		const prime = 7919 // so that neighbours lie apart in the log
		return commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Key: key(i * prime % keys), Body: []byte("value")}
	})
	if inFiles {
		check(t, m.Checkpoint(t.Context()))
	}
	last := string(key(keys/2 + inboxPage - 1))
	return m.costOf(func() {
		l, listed := query.KeyListing{Queue: queue, From: key(keys / 2), Expect: inboxPage}, 0
		check(t, m.Keys(t.Context(), &l, func(r *commitlog.Record) bool {
			listed++
			return string(r.Key) != last
		}))
		if listed != inboxPage {
			t.Fatalf("the page has %d keys", listed)
		}
	})
}

func TestAPageOfKeysCostsTheSameAmongMany(t *testing.T) {
	for where, inFiles := range map[string]bool{"in memory": false, "in files": true} {
		few, many := costOfKeys(t, 100, inFiles), costOfKeys(t, 10_000, inFiles)
		wantLevel(t, "a page of keys "+where, few, many)
		if many.steps >= inboxPage {
			t.Errorf("a page of keys %s takes %g steps, so it searches for each key", where, many.steps)
		}
	}
}

// afterDeletions returns a store in which every other message of Bob's room has been deleted, each by a mark of its own,
// and a feed of his inbox from before those marks.
func afterDeletions(t *testing.T, deletions int) (*meteredRig, query.Feed) {
	m := openMetered(t)
	m.put(1, func(int) commitlog.Record {
		return command.Move(cursors.ID{Group: "bob", Queue: room(0)}, cursors.Value{})
	})
	m.put(2*deletions, func(int) commitlog.Record { return inRoom(0) })
	token, err := m.TokenNow(t.Context())
	check(t, err)
	for i := range deletions {
		m.killOffsets(room(0), commitlog.Offset(2*i), commitlog.Offset(2*i+1))
	}
	f := query.Feed{Scope: commitlog.JoinName(room(0).Topic(), ""), Group: "bob", Deletions: true}
	check(t, m.Resume(t.Context(), &f, token))
	return m, f
}

func TestAPageOfASyncPaysNothingForLaterDeletions(t *testing.T) {
	costAmong := func(deletions int) callCost {
		m, start := afterDeletions(t, deletions)
		return m.costOf(func() {
			f, got := start, 0
			check(t, m.Changes(t.Context(), &f, func(c *query.Change) bool {
				if !c.Dead.Contains(commitlog.Offset(2 * got)) {
					t.Fatalf("change %d is %+v", got, c)
				}
				got++
				return got < inboxPage
			}))
			if got != inboxPage {
				t.Fatalf("the page has %d changes", got)
			}
		})
	}
	wantLevel(t, "a page of deletions", costAmong(2*inboxPage), costAmong(100*inboxPage))
}

func TestAnInboxHearsOfDeletionsThatAreCleanedDuringASync(t *testing.T) {
	const deletions = 10
	m, f := afterDeletions(t, deletions)
	var heard compaction.Ranges
	for end := m.Visible(); !f.Reached(end); {
		check(t, m.Changes(t.Context(), &f, func(c *query.Change) bool {
			if heard == nil {
				check(t, m.cleaner.Compact(t.Context(), ""))
			}
			heard = append(heard, c.Dead...)
			return true
		}))
	}
	for offset := range commitlog.Offset(2 * deletions) {
		got := slices.ContainsFunc(heard, func(r compaction.Range) bool { return offset >= r.From && offset < r.To })
		if want := offset%2 == 0; got != want {
			t.Errorf("the follower takes offset %d for deleted: %v, want %v", offset, got, want)
		}
	}
}
