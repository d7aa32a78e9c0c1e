package aged

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/cleaner"
)

// A clock runs as the machine's does, and can be put forward. Its monotonic time goes forward with it, so a store takes
// that for time that has passed, and not for a leap.
type clock struct {
	epoch   time.Time // what it showed when it was made
	made    time.Time
	skipped atomic.Int64
}

func (c *clock) uptime() time.Duration { return time.Since(c.made) + time.Duration(c.skipped.Load()) }
func (c *clock) now() time.Time        { return c.epoch.Add(c.uptime()) }

// skipTo puts the clock forward, unless it is past that time already.
func (c *clock) skipTo(t time.Time) { c.skipped.Add(int64(max(t.Sub(c.now()), 0))) }

// A store is a Braid store, with its clock and the model of what it should hold.
type store struct {
	*model
	dir    string
	db     *braid.Store // nil while the store is closed
	clock  *clock
	random *rand.Rand
	// stepped says that no background worker runs, since timers know nothing of the clock. See keepUp.
	stepped bool

	census census
	watch  stopwatch
	page   braid.Page
}

func newStore(dir string, m *model) *store {
	return &store{
		model: m, dir: dir, clock: &clock{epoch: m.Now, made: time.Now()},
		random: rand.New(rand.NewPCG(m.Seed, uint64(m.Units))),
	}
}

// open is braid.Open with the store's clock.
func (s *store) open() error {
	config := engine.Options[braid.Transaction]{Async: true}.Config(s.dir)
	config.Now = s.clock.now
	config.Uptime = s.clock.uptime
	e, err := engine.Open(config)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	if !s.stepped {
		e.Start()
	}
	s.db = new(braid.Store)
	engine.Bind(s.db, e)
	return nil
}

// close closes the store, if it is open.
func (s *store) close() error {
	if s.db == nil {
		return nil
	}
	err := s.db.Close()
	s.db = nil
	return err
}

func (s *store) reopen() error {
	if err := s.close(); err != nil {
		return err
	}
	return s.open()
}

// while opens the store anew, runs a step, and closes the store.
func (s *store) while(step func() error) error {
	if err := s.reopen(); err != nil {
		return err
	}
	err := step()
	return errors.Join(err, s.close())
}

func (s *store) handle(q *queue) *braid.Queue { return s.db.Queue(q.Topic, q.Name) }

// round runs one round of the background cleaner.
func (s *store) round() error { return engine.Of(s.db).Background.Clean() }

// keepUp takes the steps that the background's timers would have started by now. None is forced: each goes by its own
// thresholds, and does nothing unless its work is due.
func (s *store) keepUp() error {
	e := engine.Of(s.db)
	steps := []func() error{
		e.Background.Deliver,
		e.Background.Expire,
		func() error { return e.Background.TimeOut(nil) },
		e.Background.RollIfAged,
		s.round,
		s.sortSegments,
		func() error { return e.Checkpoint(ctx) },
		func() error { return e.Merge(ctx) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return fmt.Errorf("a background step: %w", err)
		}
	}
	return nil
}

func (s *store) sortSegments() error {
	c, err := engine.Of(s.db).Cleaner(ctx)
	if err != nil {
		return err
	}
	for {
		outcome, err := c.Sort(ctx)
		if err != nil || outcome != cleaner.SortMore {
			return err
		}
	}
}
