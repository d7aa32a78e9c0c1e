package main

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// etcdCluster is etcd's Raft through its Node interface, with no snapshots. Node 0 leads.
type etcdCluster struct {
	nodes   []*etcdNode
	closers []io.Closer
	reads   atomic.Uint64

	running context.Context
	stop    context.CancelCauseFunc
	group   sync.WaitGroup
}

type etcdNode struct {
	list
	raft    raft.Node
	memory  *raft.MemoryStorage
	log     *plainLog
	links   [nodes]link // to the others, by their ID less 1
	waiters sync.Map    // a chan int64 for each call, by the key of its message or the context of its read

	// These are the loop's own.
	leads   bool
	applied uint64
	reads   []raft.ReadState // confirmed, and waiting for their index to be applied
}

func startEtcd(ctx context.Context, dir string) (system, error) {
	e := new(etcdCluster)
	e.running, e.stop = context.WithCancelCause(ctx)
	for i := range nodes {
		if err := e.addNode(dir, i); err != nil {
			return e, err
		}
	}
	if err := e.connect(); err != nil {
		return e, err
	}
	for _, n := range e.nodes {
		e.spawn(n.loop)
	}
	first := e.nodes[0].raft
	if err := first.Campaign(ctx); err != nil {
		return e, err
	}
	return e, until(ctx, "a leader", func() bool { return first.Status().RaftState == raft.StateLeader })
}

// spawn runs a part of the cluster. Its failure stops all the others.
func (e *etcdCluster) spawn(part func(context.Context) error) {
	e.group.Go(func() { e.stop(part(e.running)) })
}

func (e *etcdCluster) addNode(dir string, i int) (err error) {
	n := &etcdNode{memory: raft.NewMemoryStorage()}
	err = n.memory.ApplySnapshot(&raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: new(uint64(1)), Term: new(uint64(1)), ConfState: &raftpb.ConfState{Voters: []uint64{1, 2, 3}},
	}})
	if err != nil {
		return err
	}
	if n.log, err = openPlainLog(filepath.Join(dir, nodeName(i))); err != nil {
		return err
	}
	n.raft = raft.RestartNode(&raft.Config{
		ID: uint64(i + 1), Storage: n.memory, HeartbeatTick: 1, ElectionTick: 10,
		MaxSizePerMsg: 1 << 20, MaxInflightMsgs: 512, DisableProposalForwarding: true,
		Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	e.nodes, e.closers = append(e.nodes, n), append(e.closers, n.log.file)
	return nil
}

func (n *etcdNode) loop(ctx context.Context) error {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			n.raft.Tick()
		case ready := <-n.raft.Ready():
			if err := n.carryOut(ctx, &ready); err != nil {
				return err
			}
			n.raft.Advance()
		}
	}
}

// carryOut has a leader send before it syncs, and applies what is committed without waiting for the entries
// after it. Both are safe, since Raft counts the leader's own copy only after Advance.
func (n *etcdNode) carryOut(ctx context.Context, ready *raft.Ready) error {
	if ready.SoftState != nil {
		n.leads = ready.RaftState == raft.StateLeader
	}
	if n.leads {
		n.send(ctx, ready.Messages)
	}
	n.apply(ready)
	if ready.MustSync {
		for _, entry := range ready.Entries {
			n.log.add(entry.GetIndex(), entry.GetTerm(), entry.GetData())
		}
		if err := n.log.sync(); err != nil {
			return err
		}
	}
	if err := n.memory.Append(ready.Entries); err != nil {
		return err
	}
	if !n.leads {
		n.send(ctx, ready.Messages)
	}
	return nil
}

func (n *etcdNode) apply(ready *raft.Ready) {
	for _, entry := range ready.CommittedEntries {
		if data := entry.GetData(); len(data) > 0 {
			n.answer(data[:keyBytes], n.add(data))
		}
		n.applied = entry.GetIndex()
	}
	n.reads = append(n.reads, ready.ReadStates...)
	for ; len(n.reads) > 0 && n.reads[0].Index <= n.applied; n.reads = n.reads[1:] {
		n.answer(n.reads[0].RequestCtx, int64(len(n.all())))
	}
}

func (n *etcdNode) answer(name []byte, result int64) {
	if waiter, found := n.waiters.LoadAndDelete(string(name)); found {
		waiter.(chan int64) <- result
	}
}

// call gives the leader a request, and waits for the answer to a name.
func (e *etcdCluster) call(name []byte, request func(context.Context, []byte) error, data []byte) (int64, error) {
	waiter := make(chan int64, 1)
	e.nodes[0].waiters.Store(string(name), waiter)
	if err := request(e.running, data); err != nil {
		return 0, errors.Join(err, context.Cause(e.running))
	}
	select {
	case result := <-waiter:
		return result, nil
	case <-e.running.Done():
		return 0, context.Cause(e.running)
	}
}

func (e *etcdCluster) write(_ context.Context, _ int, m *message) (int64, error) {
	return e.call(m.key(), e.nodes[0].raft.Propose, slices.Clone(m[:]))
}

func (e *etcdCluster) read(context.Context) (int64, error) {
	name := binary.BigEndian.AppendUint64(nil, e.reads.Add(1))
	return e.call(name, e.nodes[0].raft.ReadIndex, name)
}

func (e *etcdCluster) replica(ctx context.Context, node int, visit visitor) error {
	return e.nodes[node].replica(ctx, &e.nodes[0].list, visit)
}

func (e *etcdCluster) close() error {
	err := context.Cause(e.running)
	e.stop(nil)
	for _, c := range e.closers {
		err = errors.Join(err, c.Close())
	}
	e.group.Wait()
	for _, n := range e.nodes {
		n.raft.Stop()
	}
	return err
}
