package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
)

// Each batch in the store ends in a stub, a record that names the Raft entry from which the batch came. An entry that
// changes nothing writes no stub, unless it is larger, or further from the last stub, than these limits. They are
// needed because the Raft log is trimmed only up to a stub.
const (
	maxBytesWithoutStub   = 16 << 10
	maxEntriesWithoutStub = 256
)

var errDiverged = errors.New("the store does not end where the leader's did, with the same entries")

// An applier applies committed entries to the store, in order. It reads them back from the Raft log, so however far it
// falls behind, it neither delays Raft nor accumulates entries in memory.
type applier struct {
	*member
	store    *stateMachine
	repairAt time.Time         // when to try again to repair the store from a snapshot
	decoded  []command.Command // reused from entry to entry, as merged is
	merged   command.Command
}

// applyLoop applies committed entries until the membership ends. After a failure that may pass, it gives up leadership
// and retries. It returns any failure that cannot pass.
func (m *member) applyLoop(ctx context.Context) error {
	n := m.node
	a := applier{member: m, store: n.store}
	const step = "apply the log"
	for failed := false; ; {
		idle, err := a.step(ctx)
		if failed || err != nil {
			n.recordStep(step, err)
		}
		failed = err != nil
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errs.WriteFailed), errors.Is(err, errLogLost),
			errors.Is(err, errMalformed), errors.Is(err, errs.NewerFormat):
			return err
		case failed:
			n.transferLeadership()
			_ = sleep(ctx, n.config.ElectionTimeout) // The next iteration notices if ctx has ended.
		case idle:
			select {
			case <-m.wakeApplier:
			case <-ctx.Done():
			}
		}
	}
}

// step fetches a snapshot if the store needs one, or else applies some committed entries. It reports idle if there was
// nothing to do. It takes Node.mu only to read and update the member's positions.
func (a *applier) step(ctx context.Context) (idle bool, err error) {
	n := a.node
	base, _, _ := a.log.Saved()
	n.mu.Lock()
	needed := max(a.snapshotNeeded, base.Index)
	corruption := n.corruption
	who := identity{a.id, a.roster}
	low, high := a.applied+1, a.committed+1
	sources := a.peerAddrs()
	n.mu.Unlock()
	had := a.store.lastApplied().Index
	if had.Index() < needed {
		return false, n.fetchSnapshot(ctx, sources, who, indexThrough(needed))
	}
	if corruption != nil && time.Now().After(a.repairAt) {
		return false, a.repair(ctx, sources, who, had, corruption)
	}
	if low <= base.Index && low < high { // at the start, and after a snapshot
		a.advance(base.Index, base.Term, func() { n.abandonInflight(errSkippedBySnapshot) })
		return false, nil
	}
	if low >= high {
		return true, nil
	}
	entries, err := a.log.Entries(low, high, 4*bundleBytes)
	switch {
	case errors.Is(err, raft.ErrCompacted):
		return false, nil
	case errors.Is(err, errs.Damaged):
		return false, fmt.Errorf("%w: %w", errLogLost, err)
	}
	for _, e := range entries {
		if err = a.applyEntry(ctx, e); err != nil {
			break
		}
		a.log.Release(e.GetIndex())
	}
	if a.log.Bytes() > 2*n.config.KeepBytes {
		a.wakeTrimmer.notify()
	}
	return false, err
}

// repair replaces a corrupt store with a snapshot that has come at least as far. If no node gives one, it schedules
// another attempt and returns nil, so that entries are still applied meanwhile.
func (a *applier) repair(
	ctx context.Context, sources []string, who identity, least AppliedIndex, corruption error,
) error {
	n := a.node
	n.transferLeadership()
	err := n.fetchSnapshot(ctx, sources, who, least)
	if errors.Is(err, errs.WriteFailed) {
		return err
	}
	n.recordStep("repair the store", repairError(corruption, err))
	if err != nil {
		a.repairAt = time.Now().Add(n.config.Timeout)
		time.AfterFunc(n.config.Timeout, a.wakeApplier.notify)
	}
	return nil
}

// advance records that all entries up to index have been applied, and wakes those who wait for that. It takes Node.mu
// and calls complete under it, so that proposals complete atomically with the new position.
func (a *applier) advance(index, term uint64, complete func()) {
	n := a.node
	n.mu.Lock()
	defer n.mu.Unlock()
	newTerm := term != a.appliedTerm
	a.applied = index
	a.appliedTerm = term
	complete()
	n.progressed.broadcast()
	if !newTerm {
		return
	}
	n.stateChanged.broadcast()
	if a.isActiveLeader() {
		a.store.Background.TakeLead()
	}
}

// applyEntry applies one committed entry, and completes the node's own proposals that it contains.
func (a *applier) applyEntry(ctx context.Context, from *raftpb.Entry) error {
	e, err := decodeEntry(from)
	if err != nil {
		return err
	}
	var b *bundle
	var outcomes []outcome
	if e != nil {
		b = &e.bundle
		if outcomes, err = a.applyCommands(ctx, from.GetIndex(), e); err != nil {
			return err
		}
	}
	a.advance(from.GetIndex(), from.GetTerm(), func() { a.node.completeProposals(from.GetTerm(), b, outcomes) })
	return nil
}

// applyCommands applies those commands of an entry that the store has not applied yet. It returns their outcomes, or
// nil if the store had applied some already.
//
// How it cuts the commands into batches, and so where it writes stubs, depends only on the entry and the last stub. A
// node that restarts in the middle of an entry therefore writes the same bytes as the others.
func (a *applier) applyCommands(ctx context.Context, index uint64, e *entry) (outcomes []outcome, err error) {
	had := a.store.lastApplied()
	if had.Index == e.leaderHad.Index && had.End != e.leaderHad.End && had.End != 0 && e.leaderHad.End != 0 {
		a.node.Damaged(errDiverged)
	}
	last, done := had.Index.Split()
	if had.Index >= indexThrough(index) {
		return nil, nil
	}
	if last < index {
		done = 0
	}
	defer a.forget(len(e.commands))
	commands, err := a.decode(e.commands)
	if err != nil {
		return nil, err
	}
	outcomes = make([]outcome, len(commands))
	run := func(c *command.Command, through int) (o outcome, err error) {
		applied := indexWithin(index, through)
		if through == len(commands) {
			applied = indexThrough(index)
		}
		c.Order = &command.Order{Clock: e.clock, Trailer: applied.Record(e.clock.Now), Format1: e.format1}
		o.receipts, o.err, err = a.store.apply(ctx, c)
		return o, err
	}
	for i := done; i < len(commands); {
		count, err := a.applyRun(commands[i:], outcomes[i:], func(c *command.Command, count int) (outcome, error) {
			return run(c, i+count)
		})
		if err != nil {
			return nil, err
		}
		i += count
	}
	now := a.store.lastApplied().Index
	begun := now != had.Index || last == index
	needsStub := begun || e.change != nil || e.bytes() > maxBytesWithoutStub || index-last > maxEntriesWithoutStub
	if needsStub && now < indexThrough(index) {
		order := command.Order{Clock: e.clock, Trailer: indexThrough(index).Record(e.clock.Now), Always: true}
		stub := &command.Command{Order: &order}
		_, _, err = a.store.apply(ctx, stub)
	}
	if done > 0 {
		outcomes = nil
	}
	return outcomes, err
}

// decode decodes an entry's commands into memory that the next call reuses. The caller calls forget between.
func (a *applier) decode(encoded [][]byte) ([]command.Command, error) {
	for len(a.decoded) < len(encoded) {
		a.decoded = append(a.decoded, command.Command{})
	}
	for i := range encoded {
		if len(encoded[i]) == 0 {
			continue
		}
		if err := a.decoded[i].Decode(encoded[i]); err != nil {
			return nil, fmt.Errorf("%w: %w", errMalformed, err)
		}
	}
	return a.decoded[:len(encoded)], nil
}

// forget empties so many decoded commands, which would otherwise keep their entry in memory until the next.
func (a *applier) forget(count int) {
	for i := range count {
		a.decoded[i].Reset()
	}
}

// applyRun applies the leading run of plain commands as one batch with one stub. If there is no such run, or the store
// refuses the batch, it applies the first command alone. It fills in the outcomes, and returns how many commands it has
// applied.
func (a *applier) applyRun(
	commands []command.Command, outcomes []outcome, run func(c *command.Command, count int) (outcome, error),
) (count int, err error) {
	defer a.merged.Reset()
	for count < len(commands) && commands[count].Plain() {
		count++
	}
	if count > 1 {
		for i := range count {
			a.merged.Records = append(a.merged.Records, commands[i].Records...)
		}
		all, err := run(&a.merged, count)
		if err != nil {
			return count, err
		}
		if all.err == nil {
			for i := range count {
				n := len(commands[i].Records)
				outcomes[i].receipts = all.receipts[:n]
				all.receipts = all.receipts[n:]
			}
			return count, nil
		}
	}
	if commands[0].Empty() { // The leader has refused it for the store's size limit.
		outcomes[0].err = errs.StoreFull
		return 1, nil
	}
	outcomes[0], err = run(&commands[0], 1)
	return 1, err
}
