package replica

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/raftlog"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/storedir"
)

func newNode(c Config) (_ *Node, err error) {
	if err := c.complete(); err != nil {
		return nil, err
	}
	n := &Node{config: c, logger: c.Store.Logger.With("node", c.Name), failing: map[string]stepFailure{}}
	n.config.Store.Async = true // It is the Raft log that makes a write durable.
	n.config.Store.Cluster = n
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.wakeSender = newNotifier()
	n.history.Store(newHistory())
	n.dir, err = storedir.At(c.Store.FS, c.Store.Dir)
	return n, err
}

// newID returns a random number from 1 to maxMemberID.
func (n *Node) newID() uint64 { return n.config.Store.Random()>>1 | 1 }

// Create makes the store in a directory, or a new one, the only member of a new cluster.
func Create(c Config) (err error) {
	n, err := newNode(c)
	if err != nil {
		return err
	}
	defer n.cancel()
	if n.dir.HasRaft() {
		return fmt.Errorf("%w: the directory is a cluster's node already", errs.Conflict)
	}
	if n.store, err = openStateMachine(n.config.Store); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.store.Close()) }()
	// A store that has been in a cluster before continues from its last term and index.
	history, err := n.store.pastTerms(n.ctx)
	if err != nil {
		return err
	}
	index, _ := n.store.lastApplied().Index.Split()
	start := raftlog.Point{Index: index + 1, Term: history.LastTerm + 1}
	opening := epochCommand(start.Term, n.config.Name, n.store.Replica.NewTimelineID())
	now := n.store.Now()
	opening.Order = &command.Order{Clock: command.ClockAt(now), Trailer: indexThrough(start.Index).Record(now)}
	_, refusal, err := n.store.apply(n.ctx, opening)
	if err = errors.Join(refusal, err, n.store.Sync(n.ctx)); err != nil {
		return err
	}
	self := n.config.member(memberID(n.newID()))
	self.Voter = true
	return n.createLog(start, identity{self.ID, roster{n.newID(), start.Index, []Member{self}}})
}

func (n *Node) logConfig(dir string) raftlog.Config {
	now := func() commitlog.Stamp { return commitlog.StampOf(n.config.Store.Now()) }
	return raftlog.Config{FS: n.dir.FS, Dir: dir, SegmentBytes: n.config.KeepBytes / 2, Now: now, Logger: n.logger}
}

// createLog atomically replaces the node's Raft log with an empty one that begins after start.
func (n *Node) createLog(start raftlog.Point, who identity) error {
	var salt commitlog.StoreID
	binary.LittleEndian.PutUint64(salt[:], n.config.Store.Random())
	return n.dir.ReplaceRaft(func(dir string) error {
		return raftlog.Create(n.logConfig(dir), salt, raftlog.Update{
			Snapshot: &start, Vote: &raftlog.Vote{Term: start.Term, Commit: start.Index}, Members: encode(who),
		})
	})
}

// openLog opens the Raft log and returns the identity that is saved in it. It fails if that identity has been removed
// from the cluster, or has another name than the node.
func (n *Node) openLog() (log *raftlog.Log, who identity, err error) {
	if log, err = raftlog.Open(n.logConfig(n.dir.Raft())); err != nil {
		return nil, who, err
	}
	_, _, members := log.Saved()
	if err = json.Unmarshal(members, &who); err != nil {
		err = &errs.Damage{File: n.dir.Raft(), Reason: "the list of members: " + err.Error()}
	} else if self, listed := who.Roster.byID(who.Self); !listed {
		err = errRemoved
	} else if self.Name != n.config.Name {
		err = errs.Invalidf("the directory is that of node %q, and not of %q", self.Name, n.config.Name)
	}
	if err != nil {
		return nil, who, errors.Join(err, log.Close())
	}
	return log, who, nil
}

var errRemoved = fmt.Errorf("%w; to add it again, start it with an empty directory", errs.Removed)

// Open starts a node and returns its store. It first joins the cluster or fetches a snapshot, if the node needs to.
func Open(ctx context.Context, c Config) (*engine.Engine, error) {
	n, err := newNode(c)
	if err != nil {
		return nil, err
	}
	if err := c.Security.Check(); err != nil {
		return nil, err
	}
	if err := c.Security.CheckAddr(n.config.Addr); err != nil {
		return nil, err
	}
	if !n.dir.HasRaft() && len(c.Peers) == 0 {
		return nil, errs.Invalidf("the directory is no cluster's node yet; " +
			"give the address of a member to join, or create a cluster there first")
	}
	n.client = transport.NewClient(c.Security)
	unlock, err := n.dir.LockForNode(n.logger)
	if err != nil {
		return nil, err
	}
	n.config.Store.Unlock = unlock
	if err = n.start(ctx); err == nil {
		return n.store.Engine, nil
	}
	if n.store != nil {
		return nil, errors.Join(err, n.store.Close())
	}
	n.Stop()
	return nil, errors.Join(err, unlock())
}

// start listens, recovers the node's state and starts its goroutines. A node that has just joined then waits until it
// is promoted from learner to voter.
func (n *Node) start(ctx context.Context) (err error) {
	if n.server, err = transport.Listen(n.config.Listen, n.config.Security, n.logger); err != nil {
		return err
	}
	n.serve()
	if err := errors.Join(n.dir.Unstage(), n.dir.UnstageRaft(), n.dir.UnstageDiverged()); err != nil {
		return err
	}
	log, who, joined, err := n.recoverState(ctx)
	if err != nil {
		return err
	}
	m, err := n.newMember(log, who)
	if err != nil {
		return errors.Join(err, log.Close())
	}
	n.store.Start()
	n.mu.Lock()
	n.member = m // From here on, calls from other nodes may use the store.
	n.mu.Unlock()
	n.running.Go(func() { n.supervise(m) })
	n.running.Go(n.sendLoop)
	if !joined {
		return nil
	}
	return n.await(ctx, &n.stateChanged, func() bool { return n.member != nil && n.member.self().Voter })
}

// recoverState opens the Raft log and the store. If the Raft log is missing or corrupt, it joins the cluster as a new
// member, and reports that in joined.
func (n *Node) recoverState(ctx context.Context) (log *raftlog.Log, who identity, joined bool, err error) {
	var lost error
	if n.dir.HasRaft() {
		log, who, lost = n.openLog()
		if lost != nil && !errors.Is(lost, errs.Damaged) {
			return nil, who, false, lost
		}
	}
	if log == nil {
		had, err := n.checkReplaceable(ctx)
		if err != nil {
			return nil, who, false, err
		}
		if lost != nil {
			// The node was a member, so the leader must not refuse it. If the cluster lacks some of its log, that
			// log is set aside instead.
			had = nil
		}
		if err := n.join(ctx, n.config.Peers, had, lost); err != nil {
			return nil, who, false, err
		}
		if log, who, err = n.openLog(); err != nil {
			return nil, who, false, err
		}
		joined = true
	}
	if err := n.openStore(ctx, log, who); err != nil {
		return nil, who, false, errors.Join(err, log.Close())
	}
	return log, who, joined, nil
}

// openStore opens the engine. It first fetches a snapshot if the Raft log asks for one or the store does not open.
func (n *Node) openStore(ctx context.Context, log *raftlog.Log, who identity) (err error) {
	if needsSnapshot(log) {
		own, err := n.localAppliedIndex(ctx)
		if err != nil {
			return err
		}
		if err := n.fetchNeededSnapshot(ctx, log, who, 0, own); err != nil {
			return err
		}
	}
	n.store, err = openStateMachine(n.config.Store)
	if errors.Is(err, errs.Damaged) || errors.Is(err, errs.NotStore) {
		n.logger.Warn("the store does not open, so the node fetches a snapshot", "error", err)
		if failure := n.replaceUnopened(ctx, log, who); failure != nil {
			return repairError(err, failure)
		}
		n.store, err = openStateMachine(n.config.Store)
	}
	if err != nil {
		return err
	}
	if _, err = checkUnwritten(ctx, n.store); errors.Is(err, errs.Damaged) {
		n.Damaged(err)
		return nil
	}
	return err
}

// replaceUnopened fetches a snapshot in place of a store that does not open.
func (n *Node) replaceUnopened(ctx context.Context, log *raftlog.Log, who identity) error {
	own, err := n.localAppliedIndex(ctx)
	if err != nil {
		return err
	}
	base, _, _ := log.Saved()
	least := indexThrough(max(base.Index, who.Roster.Index))
	return n.awaitSnapshot(ctx, who.Roster.addrsBesides(who.Self, 0), who, least, own)
}
