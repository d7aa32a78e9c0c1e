package sim

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/maintenance/verify"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view"
)

// A broken is a promise that the store has not kept, as opposed to an error that it has returned.
type broken struct{ error }

func (b broken) Unwrap() error { return b.error }

func brokenIf(err error, what string) error {
	if err == nil {
		return nil
	}
	return broken{fmt.Errorf("%s: %w", what, err)}
}

// do carries out an operation, and whatever its faults then call for.
func (s *Sim) do(op operation) error {
	defer s.noteState()
	s.Operations++
	s.record("%s (async %v)", op.name, s.config.Async)
	s.faults.injected = false
	promised, failedSyncs := s.history.promises, s.FailedSyncs
	failure := op.run(s)
	if _, isBroken := errors.AsType[broken](failure); isBroken || failure != nil && !s.excused(failure) {
		return failure
	}
	switch {
	case s.faults.crash != nil:
		s.history.promises = promised // what the operation returned, nobody lived to see
		return s.recover()
	case s.store == nil:
		return s.recover()
	}
	stats, err := s.store.Stats(s.ctx)
	switch failed := errors.Is(stats.Health, errs.WriteFailed); {
	case err != nil:
		return err
	case failed:
		return s.afterFailure(errors.Is(failure, errs.OutcomeUnknown))
	case s.FailedSyncs > failedSyncs:
		return errors.New("the store takes writes after a failed sync")
	}
	s.believe(stats)
	return s.checkWarnings()
}

// noteState notes what later checks have to know of the state and the time after an operation.
func (s *Sim) noteState() {
	s.noteUnused(s.history.current())
	for _, m := range s.mirrors {
		m.noteState(s.history.current(), s.now())
	}
}

// believe holds the store to the durable mark that it reports.
func (s *Sim) believe(stats engine.Stats) {
	h := &s.history
	for i := h.durable; i <= h.acknowledged; i++ {
		if h.steps[i].end == 0 {
			h.steps[i].end = stats.Written
		}
		if h.steps[i].end <= stats.Durable {
			h.durable = i
		}
	}
}

// afterFailure checks a store whose disk has failed it: it reads, shows nothing of a batch that it has not
// acknowledged, refuses writes, and reopens.
func (s *Sim) afterFailure(unacknowledged bool) error {
	s.disarm()
	shown := s.history
	if unacknowledged && shown.steps[shown.last()].cleaning == nil {
		shown.withdraw()
	}
	got, err := model.Observe(s.ctx, s.store, &s.words)
	if err == nil {
		_, err = shown.find(got, shown.acknowledged)
	}
	if err == nil {
		err = s.check(s.store, got)
	}
	if err != nil {
		return fmt.Errorf("after a failure: %w", err)
	}
	message := commitlog.Record{Kind: commitlog.KindMessage, Queue: s.words.Queues[0], Key: s.words.Keys[0]}
	if _, err := s.store.Submit(s.ctx, &command.Command{Records: []commitlog.Record{message}}, nil); !errors.Is(err, errs.WriteFailed) {
		return fmt.Errorf("a write after a failure returns %v", err) //nolint:errorlint // it may be nil
	}
	if s.oneIn(3) {
		s.crashNow()
	}
	return s.recover()
}

// locate returns the state that a store is in, which must be one from a step of the history on.
func (s *Sim) locate(store *engine.Engine, from int) (*model.State, error) {
	got, err := model.Observe(s.ctx, store, &s.words)
	if err != nil {
		return nil, err
	}
	_, err = s.history.find(got, from)
	return got, err
}

func (s *Sim) checker(store *engine.Engine, want *model.State) *model.Checker {
	if len(want.At(s.now()).Messages) < len(want.Messages) {
		s.ExpiredUnmarked++
	}
	return &model.Checker{Store: store, Want: want, Now: s.now(), Vocabulary: &s.words, Random: s.random}
}

func (s *Sim) check(store *engine.Engine, want *model.State) error {
	return s.checker(store, want).Check(s.ctx)
}

// checkReader is check for a read-only store, where a listing of keys writes nothing either.
func (s *Sim) checkReader(store *engine.Engine, want *model.State) error {
	defer s.warnings.drop(view.ErrIncomplete)
	c := s.checker(store, want)
	return cmp.Or(c.Check(s.ctx), c.CheckKeys(s.ctx))
}

func (s *Sim) checkWarnings() error {
	for _, cause := range s.warnings.take() {
		if !s.faults.wasTight || !errors.Is(cause, commitlog.ErrCleaned) {
			return fmt.Errorf("the store has logged: %w", cause)
		}
	}
	return nil
}

// closeStore closes the store, and checks that it has let go of every file.
func (s *Sim) closeStore() error {
	var err error
	if s.disk == nil {
		err = s.cleanAsAStartedStore()
	}
	err = errors.Join(err, s.store.Close())
	if s.reader != nil {
		err = errors.Join(err, s.reader.Close())
		s.reader = nil
	}
	s.store = nil
	if s.disk != nil && len(s.disk.InUse()) > 0 {
		return broken{fmt.Errorf("after Close, these are still open or mapped: %s", s.disk.InUse())}
	}
	return err
}

// recover ends the process if it is still there, and starts new ones until one has opened the store.
func (s *Sim) recover() error {
	for {
		if err := s.endProcess(); err != nil {
			return err
		}
		var seen *model.State
		if s.oneIn(3) {
			var err error
			if seen, err = s.inspect(); err != nil {
				return fmt.Errorf("before recovery: %w", err)
			}
		}
		switch err := s.open(); {
		case s.faults.crash != nil:
			s.RecoveryCrashes++
		case err == nil:
			return s.checkRecovered(seen)
		case !s.excused(err):
			return fmt.Errorf("open: %w", err)
		case errors.Is(err, errs.NoSpace) && s.history.current().Diff(model.Empty()) != nil:
			return fmt.Errorf("open on a full disk: %w", err)
		default:
			s.disk.Capacity = 0
		}
	}
}

func (s *Sim) endProcess() error {
	if s.store != nil {
		if err := s.closeStore(); errors.As(err, new(broken)) {
			return err
		}
	}
	if c := s.faults.crash; c != nil {
		s.faults.crash = nil
		s.use(c.disk)
		if c.powerCut {
			s.history.acknowledged = s.history.durable
		}
		if c.powerCut && (s.config.Async || s.openedAsync) {
			s.follower.mayBeStale = true
			for _, m := range s.mirrors {
				m.lostWrites = true
			}
		}
	}
	return nil
}

// inspect looks at the store as other processes can, before any writer has recovered it.
func (s *Sim) inspect() (*model.State, error) {
	c := s.config
	c.ReadOnly = true
	reader, err := engine.Open(c)
	if errors.Is(err, errs.NotStore) { // its creation has not got that far
		_, err = s.history.find(model.Empty(), s.history.acknowledged)
		return nil, err
	}
	if err != nil {
		return nil, err
	}
	got, err := s.locate(reader, s.history.acknowledged)
	if err == nil {
		err = s.checkReader(reader, got)
	}
	if err = errors.Join(err, reader.Close()); err == nil {
		_, err = verify.Run(s.ctx, c)
	}
	return got, err
}

func (s *Sim) open() (err error) {
	if s.oneIn(4) {
		s.config.Async = !s.config.Async
	}
	if s.disk != nil && s.oneIn(5) {
		s.faults.crashIn = 1 + s.random.IntN(16)
	}
	s.record("open (async %v)", s.config.Async)
	s.faults.injected = false
	s.store, err = engine.Open(s.config)
	if err != nil {
		return err
	}
	if s.faults.crash == nil {
		s.openedAsync = s.config.Async
	}
	if s.disk == nil {
		s.store.Start()
	}
	return nil
}

// checkRecovered checks a store that has just opened, and is in the state seen before, if any.
func (s *Sim) checkRecovered(seen *model.State) error {
	got, err := s.locate(s.store, s.history.acknowledged)
	if err == nil && seen != nil {
		err = got.Diff(seen)
	}
	if err == nil {
		err = s.check(s.store, got)
	}
	if err != nil {
		return fmt.Errorf("after recovery: %w", err)
	}
	s.noteStep(s.history.current(), got)
	at, _ := s.history.find(got, 0)
	if at < s.history.last()-1 {
		s.LostWrites++
	}
	stats, err := s.store.Stats(s.ctx)
	if err != nil {
		return err
	}
	s.clock.Add(1)
	s.store.TrustClock() // The model does not count running time. Holds are checked by runAhead.
	if s.config.Async && stats.Durable < stats.Written {
		s.history.resumeFrom(got, at)
	} else {
		s.history.restartFrom(got)
	}
	return s.checkWarnings()
}
