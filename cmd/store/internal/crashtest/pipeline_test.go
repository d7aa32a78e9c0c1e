package crashtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// pipelineTimeout ends a run that has stalled.
const pipelineTimeout = 2 * time.Minute

// TestPipelineIsExactlyOnce kills an application that consumes and produces, over and over, and lets
// it finish. Each input, whether appended, scheduled or committed, then has exactly one output.
func TestPipelineIsExactlyOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, async bool) {
		t.Parallel()
		ctx, kills := interruptible(t), rounds(*killsFlag, 60, 30)
		dir, err := os.MkdirTemp("", "braid-pipeline-") //nolint:usetesting // a failed store is kept
		must(t, err)
		o := pipelineOrders{Dir: dir, Async: async, Seed: cmp.Or(*seedFlag, rand.Uint64())}
		t.Logf("-seed=%d; if the test fails, the store is kept in %s", o.Seed, dir)
		must(t, createPipelineStore(ctx, dir))

		var opCounts killTally
		rng := rand.New(rand.NewPCG(o.Seed, 0))
		for kill := 1; kill <= kills; kill++ {
			if err := opCounts.round(ctx, &o, drawPipelineKill(rng)); err != nil {
				t.Fatalf("kill %d: %v", kill, err)
			}
		}
		must(t, finishPipeline(ctx, o, opCounts.cutShort))
		end, err := inspectPipeline(ctx, dir, time.Now())
		must(t, err)
		_, err = braid.Verify(ctx, dir, braid.Options{})
		must(t, err)

		t.Logf("%d outputs in the end; %+v", end.outputs, opCounts)
		must(t, opCounts.checkSpread(end.outputs))
		must(t, os.RemoveAll(dir))
	})
}

func createPipelineStore(ctx context.Context, dir string) error {
	s, err := braid.Open(dir, braid.Options{})
	if err != nil {
		return err
	}
	return errors.Join(
		s.Configure(ctx, "", map[string]string{"segment.bytes": strconv.Itoa(segmentBytes), "log.cleaner.backoff.ms": "2"}),
		s.Configure(ctx, totalsTopic, map[string]string{"cleanup.policy": "compact"}),
		s.Close())
}

// drawPipelineKill aims at Open, which releases what is overdue, at a rewrite of the log, or most
// often at no step in particular. Its operations are the handlers' successes.
func drawPipelineKill(rng *rand.Rand) crashPoint {
	at := crashPoint{phase: writing, operations: lanes + 1 + rng.IntN(30), delay: drawDelay(rng, 2*time.Millisecond)}
	const rewriteTimeout = 500 * time.Millisecond
	switch rng.IntN(30) {
	case 0, 1, 2:
		return crashPoint{phase: opening, delay: drawDelay(rng, 20*time.Millisecond)}
	case 3:
		at.delay, at.sign = rewriteTimeout, func(l leftovers) bool { return l.unfinished }
	case 4, 5:
		at.delay, at.sign = rewriteTimeout, func(l leftovers) bool { return l.replaced }
	}
	return at
}

// killPipeline runs the pipeline in a child up to a point, kills it, and adds the sendings that it
// reported to the orders.
func killPipeline(
	ctx context.Context, o *pipelineOrders, at crashPoint,
) (reached phase, killedAt time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, pipelineTimeout)
	defer cancel()
	if o.Pause = 0; at.sign != nil { // or the runs that wait for the cleaner would do most of the work
		o.Pause = 10 * time.Millisecond
	}
	var failure error
	handled := 0
	p, arrived, err := runUntil(ctx, pipelineVariable, o, func(e event) bool {
		switch {
		case e.Kind == entered:
			reached = e.Phase
		case e.Kind == failed:
			failure = cmp.Or(failure, fmt.Errorf("the pipeline failed: %s", e.Error))
		case e.Writer == handlerWriter:
			handled++
		default:
			o.Acked[e.Writer]++
		}
		return failure != nil || reached >= at.phase && handled >= at.operations
	})
	if err != nil {
		return reached, killedAt, err
	}
	if arrived {
		at.wait(o.Dir)
	}
	killedAt = time.Now()
	err = errors.Join(p.Kill(), ctx.Err())
	return reached, killedAt, errors.Join(err, failure)
}

// finishPipeline runs the pipeline in this process until every sending that may have been begun has
// its outputs, and audits the store.
func finishPipeline(ctx context.Context, o pipelineOrders, killed cutShort) (err error) {
	ctx, cancel := context.WithTimeout(ctx, pipelineTimeout)
	defer cancel()
	s, err := braid.Open(o.Dir, braid.Options{Async: o.Async})
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	running, stop := context.WithCancelCause(ctx)
	p := pipeline{o, s, func(e event) {
		if e.Kind == failed {
			stop(errors.New(e.Error))
		}
	}}
	var group sync.WaitGroup
	group.Go(func() { stop(p.consume(running)) })

	sendings := o.Acked
	for sender := range sendings {
		sendings[sender]++
		err = cmp.Or(err, p.sendUpTo(running, sender, sendings[sender]))
	}
	owed := owedInputs(o.Seed, sendings)
	for l := range lane(lanes) {
		err = cmp.Or(err, p.awaitOutputs(running, l, braid.Offset(len(owed[l]))))
	}
	err = errors.Join(err, context.Cause(running))
	stop(nil)
	group.Wait()
	stats, statsErr := s.Stats(ctx)
	return errors.Join(err, statsErr, stats.Health, auditPipeline(ctx, s, owed, killed))
}

// A killTally counts the kills by what they left in the store.
type killTally struct {
	Kills      int
	MidWork    int // the run had stored outputs, and more inputs were waiting
	MidRelease int // a scheduled input was due and not yet released
	MidRetry   int
	Prepared   int
	DuringOpen int
	Cleaning   coverage

	Outputs      int64 // as of the last kill
	MostInOneRun int64
	cutShort     cutShort
}

func (k *killTally) round(ctx context.Context, o *pipelineOrders, at crashPoint) error {
	reached, killedAt, err := killPipeline(ctx, o, at)
	if err != nil {
		return err
	}
	state, err := inspectPipeline(ctx, o.Dir, killedAt)
	if err != nil {
		return err
	}
	made := state.outputs - k.Outputs
	if made < 0 {
		return violationf("%d outputs are left of %d", state.outputs, k.Outputs)
	}
	k.Kills, k.Outputs, k.MostInOneRun = k.Kills+1, state.outputs, max(k.MostInOneRun, made)
	k.cutShort.add(state.cutShort)
	k.Cleaning.add(surveyLog(o.Dir))
	for count, found := range map[*int]bool{
		&k.MidWork: made > 0 && state.waiting > 0, &k.MidRelease: state.overdue, &k.MidRetry: state.retrying,
		&k.Prepared: state.prepared, &k.DuringOpen: reached < writing,
	} {
		if found {
			*count++
		}
	}
	return nil
}

// checkSpread fails a test whose kills were too easy to prove anything. The rarer moments are
// demanded only of a run so long that chance cannot miss them.
func (k *killTally) checkSpread(outputs int64) error {
	const fewKills, manyKills = 30, 200
	switch {
	case k.Kills < fewKills:
	case k.MidWork < k.Kills/2:
		return fmt.Errorf("only %d of %d kills fell in the middle of work", k.MidWork, k.Kills)
	case k.Kills < manyKills:
	case max(k.MostInOneRun, outputs-k.Outputs) > outputs/5:
		return fmt.Errorf("of %d outputs, one run made %d, and %d came after the last kill", outputs, k.MostInOneRun,
			outputs-k.Outputs)
	case min(k.MidRelease, k.MidRetry, k.Prepared, k.Cleaning.Packed) == 0:
		return fmt.Errorf("no kill met a release, a retry, a transaction or a cleaned log: %+v", *k)
	}
	return nil
}
