package main

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// A storeOpener returns a log store in a file, and what closes it.
type storeOpener func(path string) (raft.LogStore, io.Closer, error)

// openBolt spares BoltDB the sync of its free list, and the reading of recent entries.
func openBolt(path string) (raft.LogStore, io.Closer, error) {
	db, err := raftboltdb.New(raftboltdb.Options{
		Path: path, BoltOptions: &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, nil, err
	}
	cached, err := raft.NewLogCache(4096, db)
	return cached, db, err
}

type plainStore struct {
	*raft.InmemStore
	log *plainLog
}

func openPlainStore(path string) (raft.LogStore, io.Closer, error) {
	log, err := openPlainLog(path)
	return plainStore{raft.NewInmemStore(), log}, log.file, err
}

func (s plainStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s plainStore) StoreLogs(entries []*raft.Log) error {
	for _, e := range entries {
		s.log.add(e.Index, e.Term, e.Data)
	}
	if err := s.log.sync(); err != nil {
		return err
	}
	return s.InmemStore.StoreLogs(entries)
}

type hashicorpNode struct {
	list
	raft *raft.Raft
}

func (n *hashicorpNode) Apply(entry *raft.Log) any           { return n.add(entry.Data) }
func (n *hashicorpNode) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (n *hashicorpNode) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }

// A fence returns when a read of the leader's state would be linearizable.
type fence func(*raft.Raft) error

// barrier sends an entry through the log.
func barrier(r *raft.Raft) error { return r.Barrier(0).Error() }

// verifyLeader costs a round of heartbeats, and needs a leader that has committed in its own term. The library
// also counts the answer to a heartbeat that left before the call, so this is weaker than etcd's ReadIndex.
func verifyLeader(r *raft.Raft) error {
	committed := r.CommitIndex()
	if err := r.VerifyLeader().Error(); err != nil {
		return err
	}
	for r.AppliedIndex() < committed {
		runtime.Gosched()
	}
	return nil
}

// hashicorpCluster is hashicorp/raft over its own TCP transport, with batching on and snapshots off.
type hashicorpCluster struct {
	fence   fence
	nodes   []*hashicorpNode
	leader  *hashicorpNode
	closers []io.Closer
}

func startHashicorp(open storeOpener, f fence) starter {
	return func(ctx context.Context, dir string) (system, error) {
		h := &hashicorpCluster{fence: f}
		var members raft.Configuration
		for i := range nodes {
			member, err := h.startNode(dir, nodeName(i), open)
			if err != nil {
				return h, err
			}
			members.Servers = append(members.Servers, member)
		}
		if err := h.nodes[0].raft.BootstrapCluster(members).Error(); err != nil {
			return h, err
		}
		return h, until(ctx, "a leader", func() bool {
			i := slices.IndexFunc(h.nodes, func(n *hashicorpNode) bool { return n.raft.State() == raft.Leader })
			h.leader = h.nodes[max(i, 0)]
			return i >= 0 && barrier(h.leader.raft) == nil
		})
	}
}

func (h *hashicorpCluster) startNode(dir, name string, open storeOpener) (raft.Server, error) {
	transport, err := raft.NewTCPTransport(loopback+":0", nil, nodes, setupTimeout, io.Discard)
	if err != nil {
		return raft.Server{}, err
	}
	h.closers = append(h.closers, transport)
	store, closer, err := open(filepath.Join(dir, name))
	if err != nil {
		return raft.Server{}, err
	}
	h.closers = append(h.closers, closer)
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(name)
	c.LogOutput = io.Discard
	c.LogLevel = "off"
	c.BatchApplyCh, c.SnapshotThreshold = true, math.MaxUint64
	c.HeartbeatTimeout, c.ElectionTimeout = c.LeaderLeaseTimeout, c.LeaderLeaseTimeout // for a quicker start
	n := new(hashicorpNode)
	n.raft, err = raft.NewRaft(c, n, store, raft.NewInmemStore(), raft.NewDiscardSnapshotStore(), transport)
	if err != nil {
		return raft.Server{}, err
	}
	h.nodes = append(h.nodes, n)
	return raft.Server{ID: c.LocalID, Address: transport.LocalAddr()}, nil
}

func (h *hashicorpCluster) write(_ context.Context, _ int, m *message) (int64, error) {
	applied := h.leader.raft.Apply(slices.Clone(m[:]), 0)
	if err := applied.Error(); err != nil {
		return 0, err
	}
	return applied.Response().(int64), nil
}

func (h *hashicorpCluster) read(context.Context) (int64, error) {
	err := h.fence(h.leader.raft)
	return int64(len(h.leader.all())), err
}

func (h *hashicorpCluster) replica(ctx context.Context, node int, visit visitor) error {
	return h.nodes[node].replica(ctx, &h.leader.list, visit)
}

func (h *hashicorpCluster) close() (err error) {
	for _, n := range h.nodes {
		err = errors.Join(err, n.raft.Shutdown().Error())
	}
	for _, c := range h.closers {
		err = errors.Join(err, c.Close())
	}
	return err
}
