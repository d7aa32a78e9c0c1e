// Package sim runs the real engine on a simulated disk, crashes it, and checks it against a model.
//
// A seed fixes everything: the configuration, the workload, the clock and the faults. The engine's
// background steps are never started; the workload calls them among its other operations, so one
// goroutine does all the work and a seed replays exactly.
package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/settings"
)

// Counts says what a run has been through.
type Counts struct {
	Operations        int
	Kills, PowerCuts  int
	AsyncCrashes      int // of those, in async mode
	RecoveryCrashes   int // and inside Open
	CleaningCrashes   int // and inside the cleaner
	LostWrites        int // crashes that took acknowledged async writes, as they may
	FailedCalls       int // injected, other than syncs
	FailedSyncs       int
	NoSpace, Erasures int

	Refusals, Duplicates        int // writes that stored nothing, as the model said
	Releases, Commits, Timeouts int
	Backups, Increments         int
	Changes                     int // that a follower has received
	Leaps                       int // of the clock
	StaleTokens                 int // that it was refused with

	MirrorsCompared, Resets int // of inboxes
	ExpiredUnmarked         int // checks of a store that had such messages
	IdleQueues              int // that the cleaner has deleted
	BatchDeletions          int // in batches that were stored
	KeyRebuilds             int // for a topic that was compacted late
}

// Crashes returns the number of kills and power cuts.
func (c *Counts) Crashes() int { return c.Kills + c.PowerCuts }

// A Sim is one store's life.
type Sim struct {
	*Counts
	seed   uint64
	ctx    context.Context
	random *rand.Rand
	clock  atomic.Int64
	uptime uptime
	config engine.Config
	words  model.Vocabulary

	disk     *simfs.Disk // nil on a real file system
	store    *engine.Engine
	reader   *engine.Engine // read-only, beside it, if one has been opened
	history  history
	faults   faults
	follower follower
	mirrors  []*mirror
	backups  backups

	serial      int                           // of the last body
	firstSeen   map[messageID]commitlog.Stamp // by any cleaning
	unusedSince map[queueEnd]commitlog.Stamp  // see model.Cleaning
	steppedOver map[messageID]bool            // see Sim.shown
	openedAsync bool                          // the last Open that succeeded was async, so the log may have a tail that is not synced
	sheds       bool
	collides    bool // all hashes are equal
	compresses  bool
	expires     bool // some messages have expiry times
	chats       bool // see inChat
	idles       bool // topics may get queue.idle.ms

	warnings warnings
	trace    []string // the last operations, for a failure's report
}

type messageID struct {
	queue  commitlog.QueueName
	offset commitlog.Offset
	stored commitlog.Stamp
}

type queueEnd struct {
	queue commitlog.QueueName
	next  commitlog.Offset
}

// New returns a store that has yet to be opened, on a simulated disk or, given a directory, on the
// real one. There it suffers no faults, and runs its own background steps.
func New(seed uint64, realDir string, counts *Counts) *Sim {
	s := &Sim{
		Counts: counts, seed: seed, ctx: context.Background(), random: rand.New(rand.NewPCG(seed, 1)),
		history: newHistory(), firstSeen: map[messageID]commitlog.Stamp{},
		unusedSince: map[queueEnd]commitlog.Stamp{}, steppedOver: map[messageID]bool{},
		follower: follower{messages: copies{}},
		mirrors:  []*mirror{newMirror("g", "t"), newMirror("g2", "t", "red", ""), newMirror("g", "t2"), newMirror("g2", "t")},
	}
	s.clock.Store(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	s.words = vocabulary(s.random)
	s.configure(realDir)
	if realDir == "" {
		s.config.Dir = "/data/store"
		s.use(simfs.New(seed, pick(s.random, 128, 512, 4096)))
	}
	return s
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *Sim) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *Sim) now() commitlog.Stamp { return commitlog.Stamp(s.clock.Load()) }

// configure makes everything tiny, so that a few hundred messages roll segments and merge files.
func (s *Sim) configure(dir string) {
	c := engine.Defaults(dir)
	c.Async = s.oneIn(2)
	c.Logger = slog.New(&s.warnings)
	c.Now = func() time.Time { return time.Unix(0, s.clock.Load()) }
	c.Uptime = s.uptime.read(&s.clock)
	var mu sync.Mutex
	source := rand.NewPCG(s.seed, 2)
	c.Random = func() uint64 {
		mu.Lock()
		defer mu.Unlock()
		return source.Uint64()
	}
	if s.collides = s.oneIn(3); s.collides {
		c.Hash = func(commitlog.StoreID) view.Hash { return func(uint64, []byte) uint64 { return 0x5eed5eed5eed5eed } }
	}
	c.CacheBytes = pick[int64](s.random, 0, 0, 0, 0, 0, 0, 0, 16<<10)
	c.CheckpointBytes = pick[int64](s.random, 300, 1500, 20_000)
	c.MaxOpenSegments = pick(s.random, 1, 3, 64)
	c.ReserveBytes = 4 << 10
	if s.seed%2 == 1 { // as in a large store
		c.TidyingBytes = 0
	}
	c.BuiltIn = map[settings.ID]settings.Value{
		settings.SegmentBytes:       pick[settings.Value](s.random, 400, 1500, 6000),
		settings.CleanerBufferBytes: pick[settings.Value](s.random, 1, 300, 1<<20),
		settings.CleanerBackoffMs:   math.MaxInt64, // the model has to know when the cleaner runs
	}
	if s.compresses = s.oneIn(4); s.compresses {
		c.BuiltIn[settings.CompressionType] = settings.Zstd
	}
	if dir == "" && s.oneIn(8) {
		s.sheds = s.oneIn(2)
		c.BuiltIn[settings.StoreMaxBytes] = 12_000
		if s.sheds {
			c.BuiltIn[settings.StoreFullPolicy] = settings.DropOldest
		}
	}
	s.expires = !s.oneIn(4)
	s.chats = s.oneIn(2)
	s.idles = !s.sheds && s.oneIn(4)
	s.config = c
}

// Run carries out so many operations, and returns the first broken promise, or nil.
func (s *Sim) Run(operations int) error {
	err := s.run(operations)
	if s.store != nil {
		err = errors.Join(err, s.closeStore())
	}
	return s.explain(err)
}

// run opens the store, carries out so many operations with faults, and reopens it once without.
func (s *Sim) run(operations int) error {
	if err := s.recover(); err != nil {
		return err
	}
	for range operations {
		s.armFaults()
		if err := s.do(s.chooseOperation()); err != nil {
			return err
		}
	}
	s.disarm()
	return s.do(operation{"reopen", (*Sim).reopen, 0})
}

func (s *Sim) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("seed %d: %w\nafter:\n  %s", s.seed, err, strings.Join(s.trace, "\n  "))
}

func (s *Sim) record(format string, args ...any) {
	const kept = 25
	s.trace = append(s.trace[max(len(s.trace)-kept, 0):], fmt.Sprintf(format, args...))
}

// warnings keeps what the engine logs, since a rebuild that nothing called for would hide a bug.
type warnings struct {
	mu     sync.Mutex
	causes []error
}

func (*warnings) Enabled(context.Context, slog.Level) bool { return true }
func (w *warnings) WithAttrs([]slog.Attr) slog.Handler     { return w }
func (w *warnings) WithGroup(string) slog.Handler          { return w }

func (w *warnings) Handle(_ context.Context, r slog.Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	r.Attrs(func(a slog.Attr) bool {
		if cause, ok := a.Value.Any().(error); ok {
			w.causes = append(w.causes, fmt.Errorf("%s: %w", r.Message, cause))
		}
		return true
	})
	return nil
}

func (w *warnings) take() (causes []error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	causes = w.causes
	w.causes = nil
	return causes
}

// drop forgets the causes that match an error, and returns how many there were.
func (w *warnings) drop(expected error) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := len(w.causes)
	w.causes = slices.DeleteFunc(w.causes, func(cause error) bool { return errors.Is(cause, expected) })
	return all - len(w.causes)
}
