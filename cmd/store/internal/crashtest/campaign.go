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

	"github.com/braidlog/braid"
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
	model        *model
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
		c.created, c.checkpointed, c.model, c.churn = false, 0, newModel(), newChurnModel()
	}
	age := (round - 1) % roundsPerStore
	tidy := age < untidyFrom || age >= untidyTo
	journals, err := c.crash(ctx, tidy)
	if err != nil {
		return err
	}
	c.coverage.add(surveyLog(c.storeDir))
	news := scope{from: len(c.model.entries), sample: c.drawSample()}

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
	return c.inspect(ctx, braid.Options{Async: c.Async}, func(s *braid.Store) error { return verify(ctx, s, c.model, news) })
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

// runSession is crashSession, at times with a watcher if the session cleans.
func (c *campaign) runSession(ctx context.Context, o orders, at crashPoint, power powerSupply) (*journal, error) {
	if c.rng.IntN(3) != 0 || o.Chores == 0 || !c.created {
		return crashSession(ctx, o, at, power)
	}
	const newest = 20 // whose segments are the likeliest to be rewritten
	targets := append(c.drawSample(), c.model.entries[max(len(c.model.entries)-newest, 0):]...)
	w := &watcher{dir: c.storeDir, workload: o.Workload, model: c.model, targets: targets, churn: c.churn}
	if power != nil {
		power = watchedSupply{power, w}
	}
	c.coverage.Watched++
	stop := w.start(ctx)
	j, err := crashSession(ctx, o, at, power)
	return j, errors.Join(err, stop())
}

// auditCleaning settles what the sessions did to the churner's topics, and searches the store's
// files if they erased something.
func (c *campaign) auditCleaning(ctx context.Context, s *braid.Store, journals []*journal) (err error) {
	erased := c.churn.erased
	if c.churn, err = auditChurn(ctx, s, c.churn, workload(c.Seed), journals); err != nil || c.churn.erased == erased {
		return err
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
func (c *campaign) drawSample() []*entry {
	const size = 20
	sample := make([]*entry, min(size, len(c.model.entries)))
	for i := range sample {
		sample[i] = c.model.entries[c.rng.IntN(len(c.model.entries))]
	}
	return sample
}

// retire checks all of the store once a writer has recovered it, and removes it.
func (c *campaign) retire(ctx context.Context) error {
	err := c.inspect(ctx, braid.Options{Async: c.Async}, func(s *braid.Store) error { return verify(ctx, s, c.model, everything) })
	if err == nil {
		err = c.inspect(ctx, braid.Options{ReadOnly: true}, func(s *braid.Store) error { return c.auditCleaning(ctx, s, nil) })
	}
	if err == nil {
		err = c.verifyFiles(ctx)
	}
	if err != nil {
		return err
	}
	c.model = nil
	return os.RemoveAll(c.storeDir)
}

// inspect opens the store for a check. A warning from the store fails it too: a store that rebuilds
// an index gives the right answers, but no crash should have made it need to.
func (c *campaign) inspect(ctx context.Context, opts braid.Options, check func(*braid.Store) error) error {
	var warnings bytes.Buffer
	opts.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	s, err := braid.Open(c.storeDir, opts)
	if err != nil {
		return violationf("it does not open (read-only: %t): %w", opts.ReadOnly, err)
	}
	c.created = true
	if err = check(s); err == nil {
		err = c.checkStats(ctx, s)
	}
	if err = errors.Join(err, s.Close()); err == nil && warnings.Len() > 0 {
		err = violationf("it had to mend itself: %s", &warnings)
	}
	return err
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
