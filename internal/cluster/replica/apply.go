package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
)

// An entry that changes nothing leaves no stub in the store, unless it is so large or so far from the last
// one. The Raft log is trimmed only up to a stub.
const (
	unmarkedBytes   = 16 << 10
	unmarkedEntries = 256
)

var errDiverged = errors.New("the store does not end where the leader's did, with the same entries")

// An applier gives committed entries to the store, in order. It reads them from the Raft log, so however far it
// falls behind, it holds up no vote and fills no memory.
type applier struct {
	*member
	store    *engine.Engine
	mendAt   time.Time // before which no copy is asked for again, for damage that does not stop it
	decoded  []command.Command
	together command.Command
}

func (m *member) applyAll(ctx context.Context) error {
	n := m.node
	a := applier{member: m, store: n.store}
	const step = "apply the log"
	for failed := false; ; {
		idle, err := a.step(ctx)
		if failed || err != nil {
			n.note(step, err)
		}
		switch failed = err != nil; {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errs.WriteFailed), errors.Is(err, errLogLost), errors.Is(err, errMalformed), errors.Is(err, errs.NewerFormat):
			return err
		case failed:
			n.stepAside()
			_ = rest(ctx, n.config.ElectionTimeout) // the next round sees that it has ended
		case idle:
			select {
			case <-m.committing:
			case <-ctx.Done():
			}
		}
	}
}

// step takes a copy if the store needs one, and applies some of what is committed.
func (a *applier) step(ctx context.Context) (idle bool, err error) {
	n := a.node
	base, _, _ := a.log.Saved()
	n.mu.Lock()
	needed, damage, who := max(a.needed, base.Index), n.damage, identity{a.id, a.roster}
	low, high := a.applied+1, a.committed+1
	sources := a.addrs()
	n.mu.Unlock()
	had := a.store.Replicated().Progress
	if had.Index() < needed {
		return false, n.takeCopy(ctx, sources, who, command.Through(needed))
	}
	if damage != nil && time.Now().After(a.mendAt) {
		n.stepAside()
		if err := n.takeCopy(ctx, sources, who, had); errors.Is(err, errs.WriteFailed) {
			return false, err
		} else if n.note("mend the store", unmended(damage, err)); err != nil {
			a.mendAt = time.Now().Add(n.config.Timeout)
			time.AfterFunc(n.config.Timeout, a.committing.ring)
		}
		return false, nil
	}
	if low <= base.Index && low < high { // as it is at the start, and after a snapshot
		a.advance(base.Index, base.Term, func() { n.abandonFlight(errOvertaken) })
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
	for i := 0; i < len(entries) && err == nil; i++ {
		err = a.applyEntry(ctx, entries[i])
	}
	if a.log.Bytes() > 2*n.config.KeepBytes {
		a.trimming.ring()
	}
	return false, err
}

// advance says that the entries up to one have been applied.
func (a *applier) advance(index, term uint64, settle func()) {
	n := a.node
	n.mu.Lock()
	defer n.mu.Unlock()
	newTerm := term != a.appliedTerm
	a.applied, a.appliedTerm = index, term
	settle()
	if n.progressed.fire(); newTerm {
		if n.shifted.fire(); a.leads() {
			a.store.TakeLead()
		}
	}
}

func (a *applier) applyEntry(ctx context.Context, from *raftpb.Entry) error {
	e, err := decodeEntry(from)
	if err != nil {
		return err
	}
	var b *bundle
	var outcomes []outcome
	if e != nil {
		b = &e.bundle
		if outcomes, err = a.carryOut(ctx, from.GetIndex(), e); err != nil {
			return err
		}
	}
	a.advance(from.GetIndex(), from.GetTerm(), func() { a.node.settle(from.GetTerm(), b, outcomes) })
	return nil
}

// carryOut applies those of an entry's commands that the store has not had. It returns their outcomes if that is
// all of them. Where it makes a batch, and so a stub, depends on nothing but the entry and the last stub, so that
// a node which starts again in the middle writes the same bytes as the others.
func (a *applier) carryOut(ctx context.Context, index uint64, e *entry) (outcomes []outcome, err error) {
	had := a.store.Replicated()
	if had.Progress == e.leaderHad.Progress && had.End != e.leaderHad.End && had.End != 0 && e.leaderHad.End != 0 {
		a.node.Damaged(errDiverged)
	}
	last, done := had.Progress.Split()
	if had.Progress >= command.Through(index) {
		return nil, nil
	}
	if last < index {
		done = 0
	}
	commands, err := a.decode(e.commands)
	if err != nil {
		return nil, err
	}
	outcomes = make([]outcome, len(commands))
	run := func(c *command.Command, through int) (o outcome, err error) {
		if c.Order = (&command.Order{At: e.at, Held: e.held, Applied: command.Within(index, through)}); through == len(commands) {
			c.Order.Applied = command.Through(index)
		}
		o.receipts, o.err, err = a.store.Apply(ctx, c, nil)
		return o, err
	}
	for i, count := done, 0; i < len(commands); i += count {
		if count, err = a.applyRun(commands[i:], outcomes[i:], func(c *command.Command, count int) (outcome, error) { return run(c, i+count) }); err != nil {
			return nil, err
		}
	}
	now := a.store.Replicated().Progress
	if wanted := now != had.Progress || last == index || e.change != nil || e.bytes() > unmarkedBytes || index-last > unmarkedEntries; wanted && now < command.Through(index) {
		_, _, err = a.store.Apply(ctx, &command.Command{Order: &command.Order{At: e.at, Applied: command.Through(index), Always: true}}, nil)
	}
	if done > 0 {
		outcomes = nil
	}
	return outcomes, err
}

func (a *applier) decode(encoded [][]byte) ([]command.Command, error) {
	for len(a.decoded) < len(encoded) {
		a.decoded = append(a.decoded, command.Command{})
	}
	for i := range a.decoded {
		if a.decoded[i].Reset(); i >= len(encoded) || len(encoded[i]) == 0 {
			continue
		}
		if err := a.decoded[i].Decode(encoded[i]); err != nil {
			return nil, fmt.Errorf("%w: %w", errMalformed, err)
		}
	}
	return a.decoded[:len(encoded)], nil
}

// applyRun applies the first command and, if it is plain, those after it that are too, as one batch with one
// stub. If that is refused, it applies the first alone. It returns how many it has done.
func (a *applier) applyRun(commands []command.Command, outcomes []outcome, run func(c *command.Command, count int) (outcome, error)) (count int, err error) {
	defer a.together.Reset()
	for ; count < len(commands) && commands[count].Plain(); count++ {
		a.together.Records = append(a.together.Records, commands[count].Records...)
	}
	if count > 1 {
		all, err := run(&a.together, count)
		for i := 0; i < count && all.err == nil && err == nil; i++ {
			n := len(commands[i].Records)
			outcomes[i].receipts, all.receipts = all.receipts[:n], all.receipts[n:]
		}
		if all.err == nil || err != nil {
			return count, err
		}
	}
	if commands[0].Empty() {
		outcomes[0].err = errs.StoreFull
		return 1, nil
	}
	outcomes[0], err = run(&commands[0], 1)
	return 1, err
}
