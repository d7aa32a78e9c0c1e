package integration_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/childproc"
)

// killedCopy opens the store's files as a kill would leave them now.
func (s *testStore) killedCopy() *testStore {
	s.t.Helper()
	synctest.Wait()
	dir := s.t.TempDir()
	check(s.t, os.CopyFS(dir, os.DirFS(s.dir)))
	return openStore(s.t, dir, s.opts)
}

func hang(ctx context.Context, _ *braid.Delivery) error {
	<-ctx.Done()
	return ctx.Err()
}

// afterCrash returns the store that a kill leaves while the first message of each of some queues is in flight.
func afterCrash(s *testStore, queues ...string) *testStore {
	for _, queue := range queues {
		s.putBatch("t", queue, numbered(2)...)
	}
	g := startGroup(s.t, s.Topic("t"), braid.GroupOptions{}, hang)
	defer g.stop()
	return s.killedCopy()
}

func attemptsOf(s *testStore, queue string) int {
	return must(s.Queue("t", queue).Cursor("g").Info(s.t.Context()))(s.t).Attempts
}

func TestSuspectsGoOneAtATimeAndAreCountedFirst(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		s = afterCrash(s, "a", "b", "c")
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{Workers: 4}, slowly(turnPause))
		s.put("t", "later", text("x"))
		var all []string
		for range 7 {
			started := g.take()
			wantEqual(t, "handlers at once", len(started), 1)
			all = append(all, started...)
			queue := strings.TrimPrefix(strings.Split(started[0], "#")[0], "t/")
			wantEqual(t, "the attempt at "+started[0]+" is counted", attemptsOf(s, queue) == 1, queue != "later")
			advance(turnPause)
		}
		slices.Sort(all)
		wantEqual(t, "attempts", all, []string{"t/a#0", "t/a#1", "t/b#0", "t/b#1", "t/c#0", "t/c#1", "t/later#0"})

		s.put("t", "a", text("x"))
		s.put("t", "b", text("x"))
		g.wantInAnyOrder("once the suspects are done", "t/a#2", "t/b#2")
		wantEqual(t, "attempts that are counted ahead", attemptsOf(s, "a"), 0)
		g.stop()
		s.wantSound()
	})
}

const turnPause = 10 * time.Millisecond

func TestCleanStopLeavesNoSuspect(t *testing.T) {
	t.Parallel()
	inBubbles(t, func(t *testing.T, s *testStore) {
		afterCrash(s, "a", "b")
		s = s.killedCopy()
		wantEqual(t, "cursors", must(collect(s.Cursors(t.Context(), "", "")))(t), nil)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, hang)
		g.wantInAnyOrder("at once", "t/a#0", "t/b#0")
		g.stop()
	})
}

func TestStopTakesBackTheAttemptAtASuspect(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s = afterCrash(s, "a")
		for range 2 {
			g := startGroup(t, s.Topic("t"), braid.GroupOptions{MaxAttempts: 1}, hang)
			g.want("attempts", "t/a#0")
			wantEqual(t, "the count during the attempt", attemptsOf(s, "a"), 1)
			g.stop()
			wantEqual(t, "the count after the stop", attemptsOf(s, "a"), 0)
		}
	})
}

func TestFullStoreDoesNotCountAgainstASuspect(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, s *testStore) {
		s = afterCrash(s, "a")
		s.capAt(storeCap, "")
		s.model("filler", "q").fill(100 * kib)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{MaxAttempts: 1}, func(_ context.Context, d *braid.Delivery) error {
			return d.Output.Append("out", "q", bulky(0, 128*kib))
		})
		advance(5 * time.Second)
		g.want("while the store is full", "t/a#0", "t/a#0")
		g.stop()
		wantEqual(t, "the count", attemptsOf(s, "a"), 0)
	})
}

func TestSlowSuspectHoldsUpOthersForLongerAfterEachCrash(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s = afterCrash(s, "slow")
		for i, timeout := range []time.Duration{10 * time.Second, 40 * time.Second} {
			g := startGroup(t, s.Topic("t"), braid.GroupOptions{MaxAttempts: 1}, func(ctx context.Context, d *braid.Delivery) error {
				if d.Queue == "slow" {
					return hang(ctx, d)
				}
				return nil
			})
			s.put("t", "other", text("x"))
			advance(timeout - 1)
			g.want("before the timeout", "t/slow#0")
			advance(1)
			g.want("at the timeout", fmt.Sprint("t/other#", i))
			wantEqual(t, "the count of a suspect that is not alone", attemptsOf(s, "slow"), 0)
			s = s.killedCopy()
			g.stop()
		}
	})
}

func TestSuspectWaitsForAnotherGroupsHandlerUntilTheTimeout(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s = afterCrash(s, "a")
		s.put("u", "q", text("x"))
		other := startGroup(t, s.Topic("u"), braid.GroupOptions{}, hang)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, hang)
		advance(10*time.Second - 1)
		g.want("before the timeout")
		advance(1)
		g.want("at the timeout", "t/a#0")
		wantEqual(t, "the count of a suspect that is not alone", attemptsOf(s, "a"), 0)
		g.stop()
		other.stop()
	})
}

func TestSuspicionEndsWhereTheTurnCannotHaveCome(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s = afterCrash(s, "a")
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, slowly(5*time.Second))
		advance(5 * time.Second)
		g.want("attempts", "t/a#0", "t/a#1")
		wantEqual(t, "the count of the second message", attemptsOf(s, "a"), 0)
		g.stop()
	})
}

const (
	killedDirVariable = "BRAID_TEST_KILLED_DIR"
	killedMaxAttempts = 3
	killedQueues      = 4
	killedMessages    = 20 // in each queue
)

// runKilledGroups is a program with two groups. A message "poison" kills it in the group "g". The other
// handlers are slow enough to be in flight then, if they are let.
func runKilledGroups(t *testing.T, dir string, opts braid.Options) {
	s := openStore(t, dir, opts)
	ctx, stop := context.WithCancel(t.Context())
	var groups sync.WaitGroup
	var running atomic.Int32
	for _, name := range []string{"g", "bystander"} {
		groups.Go(func() {
			opts := braid.GroupOptions{MaxAttempts: killedMaxAttempts, Backoff: time.Nanosecond}
			err := s.Topic("t").Consume(ctx, name, opts, func(_ context.Context, d *braid.Delivery) error {
				running.Add(1)
				defer running.Add(-1)
				if name == "g" && string(d.Body) == "poison" {
					_, printErr := fmt.Fprintf(os.Stdout, "poison %d %d\n", d.Attempt, running.Load())
					self, err := os.FindProcess(os.Getpid())
					t.Error(printErr, err, self.Kill())
					select {}
				}
				time.Sleep(time.Millisecond)
				return d.Output.Append(name+"-out", d.Queue, d.Message)
			})
			wantError(t, "Consume", err, context.Canceled)
		})
	}
	for q := range killedQueues {
		for _, name := range []string{"g", "bystander"} {
			for r, err := range s.Queue(name+"-out", strconv.Itoa(q)).Follow(ctx, braid.Start) {
				check(t, err)
				if string(r.Body) == strconv.Itoa(killedMessages-1) {
					break
				}
			}
		}
	}
	stop()
	groups.Wait()
}

func TestMessageThatKillsTheProcessBecomesADeadLetter(t *testing.T) {
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		dir, isChild, err := childproc.Orders[string](killedDirVariable)
		check(t, err)
		if isChild {
			runKilledGroups(t, dir, opts)
			return
		}
		s := newStore(t, opts)
		for q := range killedQueues {
			messages := numbered(killedMessages)
			if q == 1 {
				messages[7] = text("poison")
			}
			s.putBatch("t", strconv.Itoa(q), messages...)
		}
		check(t, s.Close())

		var deaths []string
		for {
			out, err := childproc.RunTest(t.Context(), t.Name(), killedDirVariable, s.dir)
			if err == nil {
				break
			}
			var attempt, running int
			_, counts, _ := strings.Cut(out, "\npoison ")
			_, scanErr := fmt.Sscanf(counts, "%d %d", &attempt, &running)
			if scanErr != nil || len(deaths) > killedMaxAttempts {
				t.Fatalf("after the deaths %q: %v: %s", deaths, errors.Join(err, scanErr), out)
			}
			if len(deaths) > 0 {
				wantEqual(t, "handlers that ran at a later death", running, 1)
			}
			deaths = append(deaths, fmt.Sprint("attempt ", attempt))
		}
		wantEqual(t, "the deaths", deaths, []string{"attempt 1", "attempt 1", "attempt 2", "attempt 3"})

		s.reopen()
		wantEqual(t, "the cause", causes(s, "1"), []string{"the process died during the attempt"})
		for q := range killedQueues {
			queue := strconv.Itoa(q)
			all := each(readAll(t, s.Queue("t", queue)), func(r braid.Record) string { return string(r.Body) })
			wantBodies(t, "the bystander's output", s.Queue("bystander-out", queue), all...)
			wantBodies(t, "the bystander's dead letters", s.Queue("bystander.dead-letters", queue))
			var guilty []string
			if q == 1 {
				guilty = []string{"poison"}
				all = slices.Delete(all, 7, 8)
			}
			wantBodies(t, "the output", s.Queue("g-out", queue), all...)
			wantBodies(t, "the dead letters", s.Queue("g.dead-letters", queue), guilty...)
		}
		s.wantSound()
	})
}
