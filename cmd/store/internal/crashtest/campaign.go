package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/refmodel"
)

const (
	// roundsPerStore is enough for many checkpoints and merges.
	roundsPerStore = 100

	// Tidy rounds clean the store and may close it, and both take a checkpoint. So each store has a
	// spell of other rounds, which write enough for it to start one by itself and be killed in it.
	untidyFrom, untidyTo = 20, 55

	// roundsPerVerify spaces out the calls of braid.Verify, which read the whole store.
	roundsPerVerify = 20
)

// A powerSupply is that of the disk under the stores.
type powerSupply interface {
	// cut makes the disk lose what has not been synced, and fail all that follows.
	cut() error
	// restore brings the disk back. No file on it may be open.
	restore() error
}

// A campaign is the rounds of one run.
type campaign struct {
	Config
	power    powerSupply // nil if the crashes are only kills
	rng      *rand.Rand
	sessions int
	result   Result
	coverage coverage

	// Of the store in use.
	storeDir     string
	created      bool // an Open has returned, so the store has to be there
	checkpointed braid.Position
	model        *refmodel.Store
	churn        churnModel
}

func newCampaign(config Config, power powerSupply) *campaign {
	return &campaign{Config: config, power: power, rng: rand.New(rand.NewPCG(config.Seed, 0))}
}

func (c *campaign) run(ctx context.Context) (Result, error) {
	for round := 1; round <= c.Rounds; round++ {
		if err := c.round(ctx, round); err != nil {
			if ctx.Err() != nil {
				return c.result, ctx.Err()
			}
			return c.result, fmt.Errorf("round %d with seed %d, store kept in %s: %w", round, c.Seed, c.storeDir, err)
		}
		c.result.Rounds = round
		if c.Progress != nil {
			c.Progress(c.result)
		}
	}
	return c.result, nil
}

func (c *campaign) round(ctx context.Context, round int) error {
	if c.model == nil {
		c.result.Stores++
		c.storeDir = filepath.Join(c.Dir, fmt.Sprint("store-", c.result.Stores))
		c.created = false
		c.checkpointed = 0
		c.model = refmodel.NewStore()
		c.churn = newChurnModel()
	}
	age := (round - 1) % roundsPerStore
	tidy := age < untidyFrom || age >= untidyTo
	journals, err := c.crash(ctx, tidy)
	if err != nil {
		return err
	}
	c.coverage.add(surveyLog(c.storeDir))
	news := refmodel.Scope{From: len(c.model.History), Sample: c.drawSample()}

	// Read-only comes first, since it leaves the store as the crash did.
	err = c.inspect(ctx, braid.Options{ReadOnly: true}, func(s *braid.Store) error {
		if err := audit(ctx, s, c.model, workload(c.Seed), journals, &c.result); err != nil {
			return err
		}
		if err := c.auditCleaning(ctx, s, journals); err != nil {
			return err
		}
		return verify(ctx, s, c.model, news)
	})
	if err != nil && (c.created || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	if c.created && round%roundsPerVerify == 0 {
		if err := c.verifyFiles(ctx); err != nil {
			return err
		}
	}
	if round%roundsPerStore == 0 || round == c.Rounds {
		return c.retire(ctx)
	}
	// Recovery is mostly left to the next child, because Close would tidy up after the crash.
	if !tidy || c.rng.IntN(10) != 0 {
		return nil
	}
	return c.inspect(ctx, braid.Options{Async: c.Async}, func(s *braid.Store) error {
		return verify(ctx, s, c.model, news)
	})
}

// crash returns the journals of the sessions that it ran. A power cut sometimes follows a plain
// kill, so that it strikes a writer that has recovered bytes which were never synced.
func (c *campaign) crash(ctx context.Context, tidy bool) ([]*journal, error) {
	supplies := []powerSupply{c.power}
	if c.power != nil && c.rng.IntN(3) == 0 {
		supplies = []powerSupply{nil, c.power}
	}
	var journals []*journal
	for _, power := range supplies {
		at := drawCrashPoint(c.rng, tidy)
		c.sessions++
		o := orders{Dir: c.storeDir, Async: c.Async, Workload: workload(c.Seed), Session: c.sessions}
		o.Operations, o.Chores = at.quotas(tidy)
		j, err := c.runSession(ctx, o, at, power)
		if err != nil {
			return nil, err
		}
		c.created = c.created || j.phase > opening
		journals = append(journals, j)
	}
	switch journals[len(journals)-1].phase {
	case opening:
		c.result.DuringOpen++
	case closing:
		c.result.DuringClose++
	}
	if c.power != nil {
		return journals, c.power.restore()
	}
	return journals, nil
}

// runSession runs one session to its crash. If the session cleans, a watcher sometimes reads the store meanwhile.
func (c *campaign) runSession(ctx context.Context, o orders, at crashPoint, power powerSupply) (*journal, error) {
	if c.rng.IntN(3) != 0 || o.Chores == 0 || !c.created {
		return crashSession(ctx, o, at, power)
	}
	const newest = 20 // whose segments are the likeliest to be rewritten
	targets := append(c.drawSample(), c.model.History[max(len(c.model.History)-newest, 0):]...)
	w := &watcher{dir: c.storeDir, workload: o.Workload, model: c.model, targets: targets, churn: c.churn}
	if power != nil {
		power = watchedSupply{power, w}
	}
	c.coverage.Watched++
	stop := w.start(ctx)
	j, err := crashSession(ctx, o, at, power)
	return j, errors.Join(err, stop())
}

// auditCleaning determines what the sessions did to the churner's topics, and searches the store's
// files if they erased something.
func (c *campaign) auditCleaning(ctx context.Context, s *braid.Store, journals []*journal) error {
	erasedBefore := c.churn.erased
	churn, err := auditChurn(ctx, s, c.churn, workload(c.Seed), journals)
	if err != nil {
		return err
	}
	c.churn = churn
	if churn.erased == erasedBefore {
		return nil
	}
	c.coverage.Erasures++
	return checkErased(c.storeDir, c.churn.dead[:c.churn.erased])
}

func (c *campaign) verifyFiles(ctx context.Context) error {
	if _, err := braid.Verify(ctx, c.storeDir, braid.Options{}); err != nil {
		return violationf("it does not verify: %w", err)
	}
	return nil
}

// drawSample picks messages of earlier rounds to look at again.
func (c *campaign) drawSample() []*refmodel.Entry {
	const size = 20
	sample := make([]*refmodel.Entry, min(size, len(c.model.History)))
	for i := range sample {
		sample[i] = c.model.History[c.rng.IntN(len(c.model.History))]
	}
	return sample
}

// retire checks all of the store once a writer has recovered it, and removes it.
func (c *campaign) retire(ctx context.Context) error {
	verifyAll := func(s *braid.Store) error { return verify(ctx, s, c.model, everything) }
	if err := c.inspect(ctx, braid.Options{Async: c.Async}, verifyAll); err != nil {
		return err
	}
	auditCleaning := func(s *braid.Store) error { return c.auditCleaning(ctx, s, nil) }
	if err := c.inspect(ctx, braid.Options{ReadOnly: true}, auditCleaning); err != nil {
		return err
	}
	if err := c.verifyFiles(ctx); err != nil {
		return err
	}
	c.model = nil
	return os.RemoveAll(c.storeDir)
}

// inspect opens the store for a check. A warning from the store fails it too, but for that of a torn tail: a store
// that rebuilds an index gives the right answers, but no crash should have made it need to.
func (c *campaign) inspect(ctx context.Context, opts braid.Options, check func(*braid.Store) error) error {
	var warnings bytes.Buffer
	opts.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	s, err := braid.Open(c.storeDir, opts)
	if err != nil {
		return violationf("it does not open (read-only: %t): %w", opts.ReadOnly, err)
	}
	c.created = true
	if err := check(s); err != nil {
		return errors.Join(err, s.Close())
	}
	if err := errors.Join(c.checkStats(ctx, s), s.Close()); err != nil {
		return err
	}
	for line := range strings.Lines(warnings.String()) {
		if !strings.Contains(line, commitlog.TornTailWarning) {
			return violationf("it had to repair itself: %s", line)
		}
	}
	return nil
}

func (c *campaign) checkStats(ctx context.Context, s *braid.Store) error {
	stats, err := s.Stats(ctx)
	if err = errors.Join(err, stats.Health); err != nil {
		return violationf("it is not healthy: %w", err)
	}
	if stats.Checkpointed > c.checkpointed {
		if c.checkpointed != 0 {
			c.result.Checkpoints++
		}
		c.checkpointed = stats.Checkpointed
	}
	return nil
}
