package integration_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// A mirror is a copy of the topics that start with "m", made from their feed alone.
type mirror struct {
	name   string
	token  braid.Token
	queues map[[2]string][]braid.Record
	next   map[[2]string]braid.Offset
}

func newMirror(name string) *mirror {
	return &mirror{name: name, queues: map[[2]string][]braid.Record{}, next: map[[2]string]braid.Offset{}}
}

// outdated reports whether the feed has ended because a deletion's name has been erased, and then
// empties the mirror, which starts again.
func (m *mirror) outdated(err error) bool {
	if !errors.Is(err, braid.ErrStaleToken) {
		return false
	}
	*m = *newMirror(m.name)
	return true
}

func (m *mirror) apply(t *testing.T, c braid.Change) {
	queue := [2]string{c.Topic, c.Queue}
	if m.token = c.Token(); c.Deleted == nil {
		if c.Offset < m.next[queue] {
			t.Errorf("the %s mirror is given %s again, or out of order", m.name, describe(c.Record))
		}
		m.queues[queue], m.next[queue] = append(m.queues[queue], c.Record), c.Offset+1
	}
	for i, dead := range c.Deleted {
		if dead.First > dead.Last || i > 0 && dead.First <= c.Deleted[i-1].Last {
			t.Errorf("the ranges %v do not ascend", c.Deleted)
		}
	}
	if dead := c.Deleted; dead != nil {
		m.queues[queue] = slices.DeleteFunc(m.queues[queue], func(r braid.Record) bool {
			for len(dead) > 0 && dead[0].Last < r.Offset {
				dead = dead[1:]
			}
			return len(dead) > 0 && dead[0].First <= r.Offset
		})
	}
}

// catchUp applies at most so many changes. It can tell that there are no more only in a bubble.
func (m *mirror) catchUp(t *testing.T, s *braid.Store, most int) {
	stop := m.followFor(t, s, 0, most)
	synctest.Wait()
	stop()
}

// follow applies changes on a goroutine, and takes a pause of the bubble's time after each.
func (m *mirror) follow(t *testing.T, s *braid.Store, pause time.Duration) (stop func()) {
	return m.followFor(t, s, pause, math.MaxInt)
}

func (m *mirror) followFor(t *testing.T, s *braid.Store, pause time.Duration, most int) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var following sync.WaitGroup
	following.Go(func() {
		for again := true; again; {
			again = false
			for c, err := range s.TopicPrefix("m").Follow(ctx, m.token, braid.WithDeletions(), braid.Limit(most)) {
				switch {
				case err == nil:
					m.apply(t, c)
					time.Sleep(pause)
				case m.outdated(err):
					again = true
				case !errors.Is(err, context.Canceled):
					t.Errorf("the %s mirror: %v", m.name, err)
				}
			}
		}
	})
	return func() { cancel(); following.Wait() }
}

func (m *mirror) wantEqualTo(t *testing.T, s *braid.Store) {
	t.Helper()
	unseen := map[[2]string]bool{}
	for queue := range m.queues {
		unseen[queue] = true
	}
	for _, info := range must(collect(s.Queues(t.Context(), "", braid.Prefix("m"))))(t) {
		unseen[[2]string{info.Topic, info.Queue}] = true
	}
	for queue := range unseen {
		wantRecords(t, fmt.Sprintf("the %s mirror of %q", m.name, queue), m.queues[queue], readAll(t, s.Queue(queue[0], queue[1])))
	}
}

// churn makes one random change to the store.
func churn(s *testStore, random *rand.Rand) error {
	ctx := s.t.Context()
	topic := []string{"m", "m", "m-compacted", "m-expiring", "other"}[random.IntN(5)]
	queue, key := strconv.Itoa(random.IntN(3)), random.IntN(5)
	q := s.Queue(topic, queue)
	somewhere := braid.Offset(random.Int64N(int64(must(q.Info(ctx))(s.t).Next) + 1))
	switch n := random.IntN(40); {
	case n < 18:
		s.putBatch(topic, queue, versions(1+random.IntN(6), 5, 10)...)
	case n < 22:
		s.put(topic, queue, bulky(key, 200*kib))
	case n < 24:
		s.send(topic, queue, bulky(key, 10), after(time.Duration(random.IntN(30))*time.Second))
	case n < 28:
		return errorOf(q.DeleteAt(ctx, somewhere))
	case n < 31:
		return errorOf(q.DeleteKey(ctx, bulky(key, 0).Key))
	case n < 33:
		return q.DeleteBefore(ctx, somewhere)
	case n < 34:
		return q.Delete(ctx)
	case n < 35:
		return s.Compact(ctx, "")
	case n < 36:
		return s.Erase(ctx)
	default:
		advance(time.Duration(random.IntN(10_000)) * time.Millisecond)
	}
	return nil
}

// mirrorSeeds is how many seeds to try: BRAID_MIRROR_SEEDS, or a few.
func mirrorSeeds() int {
	if n, err := strconv.Atoi(os.Getenv("BRAID_MIRROR_SEEDS")); err == nil {
		return n
	}
	return effort.Choose(1, 3)
}

func TestMirrorOfAFeedEndsEqualToTheStore(t *testing.T) {
	t.Parallel()
	for seed := range mirrorSeeds() {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runMirrors(t, seed) })
		})
	}
}

func runMirrors(t *testing.T, seed int) {
	const all = 1 << 30
	s, random := newStore(t, braid.Options{Async: seed%3 != 1}), seeded(uint64(seed))
	s.useSmallSegments()
	s.configure("m-compacted", "cleanup.policy", "compact")
	s.configure("m-expiring", "retention.ms", "20000")
	live, slow, fitful, away, beside := newMirror("live"), newMirror("slow"), newMirror("fitful"), newMirror("away"), newMirror("read-only")
	reader := s.lastingReader()

	for round, restart := range []func(){s.reopen, s.reopenFromLog, s.reopen} {
		stopLive, stopSlow := live.follow(t, s.Store, 0), slow.follow(t, s.Store, time.Second)
		for range 60 {
			check(t, churn(s, random))
			switch random.IntN(8) {
			case 0, 1:
				fitful.catchUp(t, s.Store, random.IntN(30))
			case 2:
				beside.catchUp(t, reader.Store, random.IntN(60))
			}
		}
		synctest.Wait()
		live.wantEqualTo(t, s.Store)
		stopLive()
		stopSlow()
		if round == 0 {
			away.catchUp(t, s.Store, all)
		}
		restart()
	}
	check(t, s.Erase(t.Context()))
	beside.catchUp(t, reader.Store, all)
	for _, m := range []*mirror{live, slow, fitful, away, beside, newMirror("new")} {
		m.catchUp(t, s.Store, all)
		m.wantEqualTo(t, s.Store)
	}
	s.wantSound()
}

func TestFollowerThatWasAwayLearnsOfCleanedDeletions(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx, m := t.Context(), newMirror("away")
		s.putBatch("m", "sparse", lettered(strings.Repeat("ab", 1100))...) // more gaps than one change holds
		s.putBatch("m", "deleted", numbered(3)...)
		s.putBatch("m2", "q", numbered(3)...)
		m.catchUp(t, s.Store, 5000)
		check(t, errors.Join(errorOf(s.Queue("m", "sparse").DeleteKey(ctx, []byte("b"))),
			s.Queue("m", "deleted").Delete(ctx), s.DeleteTopic(ctx, "m2")))
		for range 2 { // a mark goes only after what it hides has gone
			s.put("other", "q", text("x"))
			check(t, errors.Join(s.DeleteTopic(ctx, "other"), s.Compact(ctx, "")))
		}
		s.put("m", "deleted", text("in use again"))
		s.reopenFromLog()

		m.catchUp(t, s.Store, 1) // and is interrupted
		m.catchUp(t, s.Store, 5000)
		m.wantEqualTo(t, s.Store)
		wantEqual(t, "changes after its last token", len(changesSoFar(t, s.TopicPrefix("m"), m.token, braid.WithDeletions())), 0)
	})
}

func TestFollowerThatCannotBeToldOfADeletionIsRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		ctx := t.Context()
		for _, queue := range [][2]string{{"chat", "alice:bob"}, {"chat", "general"}, {"orders", "eu"}, {"gone", "q"}} {
			s.put(queue[0], queue[1], text("x"))
		}
		refused := func(scope *braid.Scope, after braid.Token, filters ...braid.Filter) bool {
			waiting, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, err := collect(scope.Follow(waiting, after, filters...))
			return errors.Is(err, braid.ErrStaleToken)
		}
		before, deletions := must(s.Token(ctx))(t), braid.WithDeletions()
		check(t, s.Queue("chat", "alice:bob").Delete(ctx))
		check(t, s.Sync(ctx))
		after := must(s.Token(ctx))(t)
		check(t, s.Erase(ctx))
		s.reopenFromLog()
		wantEqual(t, "its topic is refused", refused(s.Topic("chat"), before, deletions), true)
		wantEqual(t, "its prefix is refused", refused(s.TopicPrefix("ch"), before, deletions), true)
		wantEqual(t, "a later token is refused", refused(s.Topic("chat"), after, deletions), false)
		wantEqual(t, "a follower of messages is refused", refused(s.Topic("chat"), before), false)
		wantEqual(t, "another topic is refused", refused(s.Topic("orders"), before, deletions), false)
		wantEqual(t, "another prefix is refused", refused(s.TopicPrefix("or"), before, deletions), false)

		check(t, errors.Join(s.DeleteTopic(ctx, "gone"), s.Erase(ctx)))
		wantEqual(t, "a deleted topic is refused", refused(s.Topic("gone"), after, deletions), true)
		wantEqual(t, "its prefix is refused", refused(s.TopicPrefix("g"), after, deletions), true)
		wantEqual(t, "a topic beside it is refused", refused(s.Topic("orders"), after, deletions), false)
	})
}
