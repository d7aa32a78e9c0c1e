// Package cluster makes three or five copies of a program, each with its own directory, act as one Braid store.
//
// [Create] makes a store the first node, once. From then on every copy calls [Open] where it would call
// [braid.Open], and uses the store as it would a single one. Any node takes writes, which are acknowledged once a
// majority has synced them. Queries are linearizable unless their context is [Local]. Offsets, IDs, times and
// followers' tokens are the same on every node.
//
// Consensus is etcd's Raft library, which a program that imports only package braid does not link.
// docs/cluster.md has the set-up, the guarantees and the limits.
package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
)

// Test for these with [errors.Is]. A write that has left its node, and whose result does not come back in time,
// fails with [braid.ErrOutcomeUnknown] instead.
var (
	// ErrUnavailable is a call that could not reach a leader and a majority in time. Nothing was written,
	// unless the call was one that says that it works in steps, such as [braid.Store.Erase].
	ErrUnavailable = errs.Unavailable
	// ErrRemoved is a call on a node that has been taken out of its cluster.
	ErrRemoved = errs.Removed
	// ErrDiverged reports that a node's log had writes which its cluster lacks, as can happen after another node has
	// been restored from an older copy of its directory. The node has set that log aside and fetched the cluster's.
	// Until someone removes the old log, the node's [braid.Stats.Health] is this error, and [braid.Store.Erase] returns
	// it after erasing everything else. Both give the log's path. A call that was reading from the node at the time
	// fails with an error that also matches [braid.ErrStaleToken], since its offsets may now refer to other messages.
	ErrDiverged = errs.Diverged
	// ErrRefused reports that we and a node reject each other's certificates, or disagree on whether to use TLS or on
	// the version of the protocol. Retrying does not help.
	ErrRefused = transport.ErrRefused
)

// Config describes one node. Apart from Name, Addr, Listen and the certificate, it can be the same for all.
type Config struct {
	// Name stands for the node for as long as it is a member, even if its directory is lost or its address
	// changes. The default is Addr.
	Name string
	// Addr is the host and port at which the others reach the node. The default is 127.0.0.1:7420.
	Addr string
	// Listen is where it listens, if that is not Addr.
	Listen string
	// Peers are addresses at which to ask to join, if the directory is empty or its Raft log is lost. The node's
	// own may be among them.
	Peers []string

	// TLS has the node's certificate, and in RootCAs the authority that signs those of all nodes: see
	// [LoadTLS]. Both ends of each connection are verified. Whoever has such a certificate can do anything.
	TLS *tls.Config
	// PlainTCP goes without TLS, and lets in whoever can connect. It has to be set if TLS is nil.
	PlainTCP bool

	// Spare is for a node that runs none of the application. It stores and votes, but transfers leadership
	// when it can, since consumer groups and [braid.Options.ResolveTransaction] run on the leader.
	Spare bool
	// Timeout is how long a call waits for the cluster, unless its context ends sooner. The default is 10 s. A
	// large write waits longer, by a tenth of ElectionTimeout for each MiB.
	Timeout time.Duration
	// ElectionTimeout is how long a leader may be silent before another node starts an election. The actual wait is
	// random, and up to twice as long. Keep it well above the time of a round trip and a sync. The default is 1 s,
	// and the minimum 50 ms.
	ElectionTimeout time.Duration

	// Options are those of the node's store, and may be neither Async nor ReadOnly.
	Options braid.Options

	adjust func(*replica.Config)
}

func (c *Config) replica(dir string) replica.Config {
	r := replica.Config{
		Store: engine.Options[braid.Transaction](c.Options).Config(dir),
		Name:  c.Name, Addr: c.Addr, Listen: c.Listen, Peers: c.Peers, Spare: c.Spare,
		Security: transport.Security{TLS: c.TLS, PlainTCP: c.PlainTCP},
		Timeout:  c.Timeout, ElectionTimeout: c.ElectionTimeout,
	}
	if c.adjust != nil {
		c.adjust(&r)
	}
	return r
}

// Create makes the store in a directory, with all that it holds, the only member of a new cluster. A directory that
// is missing or empty gets a new store. It fails with [braid.ErrConflict] if the directory is a node already.
//
// Of the Config, only Name, Addr, Spare and Options count. It starts nothing: [Open] does that.
//
// Call it once, on one machine, and not at every start: a first node that has lost its directory has to join the
// others, and would found a second cluster instead.
func Create(dir string, c Config) error {
	if err := replica.Create(c.replica(dir)); err != nil {
		return fmt.Errorf("create a cluster in %s: %w", dir, err)
	}
	return nil
}

// Open starts the node in a directory, and returns its store. Closing the store stops the node, which stays a member.
//
// A node whose directory is intact starts at once, whether or not the others are up. With an empty directory, it joins
// the cluster at [Config.Peers], in place of any member of the same name. With a damaged one, it fetches a snapshot
// from another node. In those two cases Open returns when that is done, and retries until ctx ends. ctx has no effect
// once Open has returned.
//
// Open never discards messages that only this directory has. A member sets them aside (see [ErrDiverged]), and a
// directory that is not a member's fails with [braid.ErrConflict]. Open can also fail with [ErrRemoved], [ErrRefused]
// or any error of [braid.Open].
func Open(ctx context.Context, dir string, c Config) (*braid.Store, error) {
	e, err := replica.Open(ctx, c.replica(dir))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	s := new(braid.Store)
	engine.Bind(s, e)
	return s, nil
}

// Local returns a context whose queries ask no other node. They are as fast as a single store's and work without a
// majority, but may miss what other nodes have acknowledged. They see only what has been committed, and all that this
// node has acknowledged since Open. It changes nothing for writes, nor for a store without a cluster.
func Local(ctx context.Context) context.Context { return query.AllowStale(ctx) }
