package s3backup_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/childproc"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/backupstatus"
	"github.com/braidlog/braid/internal/testkit/buckettest"
	"github.com/braidlog/braid/s3backup"
)

var (
	rounds   = flag.Int("rounds", 2, "how often TestKills loses the store's directory")
	killSeed = flag.Uint64("seed", 1, "of TestKills")
	timed    = flag.Bool("timed", false, "fail TestKills if a backup that was current has lost a write over 2 s old")
)

const (
	childVariable = "BRAID_BACKUP_CHILD"
	// killsKeep is short, so that the upkeep deletes all the time.
	killsKeep = 30 * time.Second
	maxLoss   = 2 * time.Second
)

// orders are those of the application, or else of the backup if they have an address.
type orders struct {
	Dir, Address string
	Async        bool
}

// An event says that a step has been acknowledged, or that the child has failed.
type event struct {
	Step    int
	At      time.Time
	Failure string
}

func TestMain(m *testing.M) {
	childproc.ServeIfAsked(childVariable, obey, func(err error) event { return event{Failure: err.Error()} })
	os.Exit(m.Run())
}

func obey(o orders, report func(event)) error {
	ctx := context.Background()
	if o.Address != "" {
		return s3backup.Follow(ctx, o.Dir, o.Address, s3backup.Options{Keep: killsKeep})
	}
	s, err := braid.Open(o.Dir, braid.Options{Async: o.Async})
	if err != nil {
		return err
	}
	done, err := stepsDone(ctx, s)
	if err != nil {
		return err
	}
	for n := done; ; n++ {
		if err := stepOf(n).take(ctx, s); err != nil {
			return err
		}
		report(event{Step: n, At: time.Now()})
		switch n % 1500 {
		case 500:
			err = s.Erase(ctx)
		case 1000:
			err = s.Compact(ctx, "")
		}
		if err != nil {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// A step is one batch, which follows from its number. It also counts itself in a compacted topic, and moves a cursor.
type step struct {
	number       int
	queue        string
	deletesQueue bool
	bodies       []string
}

var queues = []string{"a", "b", "c", "d"}

func stepOf(n int) step {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	s := step{number: n, queue: queues[random.IntN(len(queues))], deletesQueue: random.IntN(150) == 0}
	for i := 0; !s.deletesQueue && i <= random.IntN(3); i++ {
		s.bodies = append(s.bodies, fmt.Sprint(n, " ", i, strings.Repeat("x", random.IntN(400))))
	}
	return s
}

func (st step) take(ctx context.Context, s *braid.Store) error {
	// Write reports what the batch has refused.
	var b braid.Batch
	if st.deletesQueue {
		_ = b.DeleteQueue("t", st.queue)
	}
	for _, body := range st.bodies {
		_ = b.Append("t", st.queue, braid.Message{Body: []byte(body)})
	}
	_ = b.Append("steps", "q", braid.Message{Key: []byte("last"), Body: []byte(strconv.Itoa(st.number))})
	_ = b.CommitCursor(s.Queue("steps", "q").Cursor("g"), braid.Offset(st.number))
	_, err := s.Write(ctx, &b)
	return err
}

func stepsDone(ctx context.Context, s *braid.Store) (int, error) {
	info, err := s.Queue("steps", "q").Info(ctx)
	return int(info.Next), err
}

// A model is the messages of each queue after some steps.
type model struct {
	steps    int
	next     map[string]int
	messages map[string][]string
}

func (m *model) advanceTo(steps int) {
	for ; m.steps < steps; m.steps++ {
		st := stepOf(m.steps)
		if st.deletesQueue {
			m.messages[st.queue] = nil
		}
		for _, body := range st.bodies {
			m.messages[st.queue] = append(m.messages[st.queue], fmt.Sprint(m.next[st.queue], " ", body))
			m.next[st.queue]++
		}
	}
}

// compare brings the model to the moment that a store is at, and checks that the two are equal.
func (m *model) compare(t *testing.T, s *braid.Store) {
	steps, err := stepsDone(t.Context(), s)
	check(t, err)
	if steps < m.steps {
		t.Fatalf("the store has %d steps, and an earlier restore had %d", steps, m.steps)
	}
	m.advanceTo(steps)
	for _, queue := range queues {
		var got []string
		for r, err := range s.Queue("t", queue).Read(t.Context(), braid.Start) {
			check(t, err)
			got = append(got, fmt.Sprint(r.Offset, " ", string(r.Body)))
		}
		if !slices.Equal(got, m.messages[queue]) {
			t.Fatalf("after %d steps, queue %s has %d messages that differ from the model's %d", steps, queue, len(got), len(m.messages[queue]))
		}
	}
	if steps == 0 {
		return
	}
	cursor, err := s.Queue("steps", "q").Cursor("g").Info(t.Context())
	if err != nil || int(cursor.Offset) != steps-1 {
		t.Fatalf("after %d steps, the cursor is %+v, %v", steps, cursor, err)
	}
}

// A round is the life of one directory.
type round struct {
	t            *testing.T
	dir, address string
	random       *rand.Rand

	app, backup *childproc.Process[event]
	backupSince time.Time

	mu           sync.Mutex
	acknowledged map[int]time.Time
}

func (r *round) start(o orders) *childproc.Process[event] {
	child, err := childproc.Start(childVariable, o, func(e event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if e.Failure != "" {
			r.t.Errorf("a child has failed: %s", e.Failure)
			return
		}
		r.acknowledged[e.Step] = e.At
	})
	check(r.t, err)
	return child
}

func (r *round) startApp() { r.app = r.start(orders{Dir: r.dir, Async: r.random.IntN(2) == 0}) }

func (r *round) startBackup() {
	r.backupSince = time.Now()
	r.backup = r.start(orders{Dir: r.dir, Address: r.address})
}

// live runs both children, kills and restarts either at random, and then kills both. The backup was current by then if
// it had ever, since its last start, sent a write that was made after that start.
func (r *round) live() (diedAt time.Time, wasCurrent bool) {
	pause := func(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }
	r.startApp()
	r.startBackup()
	for range r.random.IntN(3) {
		pause(time.Second)
		if r.random.IntN(2) == 0 {
			check(r.t, r.app.Kill())
			r.startApp()
		} else {
			check(r.t, r.backup.Kill())
			r.startBackup()
		}
	}
	pause(3500 * time.Millisecond)
	status, _, err := backupstatus.Load(vfs.OS{}, r.dir)
	check(r.t, err)
	diedAt = time.Now()
	check(r.t, errors.Join(r.backup.Kill(), r.app.Kill()))
	return diedAt, status.SentAt.Time().Std().After(r.backupSince)
}

// TestKills loses the machine again and again. Each round goes on from the last one's restored store, to the same
// address.
func TestKills(t *testing.T) {
	buckettest.Any(t).Use(t)
	dir, address := filepath.Join(t.TempDir(), "store"), buckettest.NewAddress()
	s, err := braid.Open(dir, braid.Options{})
	check(t, err)
	check(t, s.Configure(t.Context(), "", map[string]string{"segment.bytes": "1048576", "log.cleaner.backoff.ms": "700"}))
	check(t, s.Configure(t.Context(), "steps", map[string]string{"cleanup.policy": "compact"}))
	check(t, s.Close())
	_, err = s3backup.Backup(t.Context(), dir, address, s3backup.Options{Keep: killsKeep})
	check(t, err)

	m := model{next: map[string]int{}, messages: map[string][]string{}}
	random := rand.New(rand.NewPCG(*killSeed, 0))
	var losses []time.Duration // of the rounds in which the backup was current
	for i := range *rounds {
		r := round{t: t, dir: dir, address: address, random: random, acknowledged: map[int]time.Time{}}
		diedAt, wasCurrent := r.live()
		check(t, os.RemoveAll(dir))
		_, err := s3backup.Restore(t.Context(), address, dir, time.Time{}, s3backup.Options{})
		check(t, err)
		s, err := braid.Open(dir, braid.Options{ReadOnly: true})
		check(t, err)
		m.compare(t, s)
		check(t, s.Close())
		_, err = s3backup.Verify(t.Context(), address, s3backup.Options{})
		check(t, err)

		// The restored moment lasted until the first write that it lacks was acknowledged.
		var loss time.Duration
		for n, at := range r.acknowledged {
			if n >= m.steps {
				loss = max(loss, diedAt.Sub(at))
			}
		}
		t.Logf("round %d: %d steps, current %t, %v lost", i+1, m.steps, wasCurrent, loss.Round(time.Millisecond))
		if wasCurrent {
			losses = append(losses, loss)
		}
	}
	if len(losses) == 0 {
		return
	}
	slices.Sort(losses)
	worst := losses[len(losses)-1]
	t.Logf("the backup was current in %d of %d rounds, and lost %v at the median and %v at most",
		len(losses), *rounds, losses[len(losses)/2], worst)
	if *timed && worst > maxLoss {
		t.Errorf("a current backup has lost more than %v", maxLoss)
	}
}
