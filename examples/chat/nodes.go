package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
)

func nodeName(i int) string { return "node" + strconv.Itoa(i+1) }

// nthAddr returns the address that is i ports after another. Port 0 stays, since it means any.
func nthAddr(first string, i int) string {
	host, port, err := net.SplitHostPort(first)
	if n, _ := strconv.Atoi(port); err == nil && n != 0 {
		return net.JoinHostPort(host, strconv.Itoa(n+i))
	}
	return first
}

// openNodes opens a cluster's nodes, in subdirectories. A real service would run one on each machine. What it
// has opened is the caller's to close, even after an error.
func openNodes(ctx context.Context, cfg config) ([]*braid.Store, error) {
	nodes, err := describeNodes(cfg)
	if err != nil {
		return nil, err
	}
	// Only the very first start founds a cluster. Later, even a first node that has lost its directory joins.
	if !anyNodeIn(cfg.dir, nodes) {
		if err := cluster.Create(filepath.Join(cfg.dir, nodes[0].Name), nodes[0]); err != nil {
			return nil, err
		}
	}

	// They start side by side, because one that has to join waits for the others.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stores := make([]*braid.Store, len(nodes))
	var opening sync.WaitGroup
	for i, node := range nodes {
		opening.Go(func() {
			var err error
			if stores[i], err = cluster.Open(ctx, filepath.Join(cfg.dir, node.Name), node); err != nil {
				fail(err)
			}
		})
	}
	opening.Wait()
	err = context.Cause(ctx)
	if _, taken := errors.AsType[*net.OpError](err); taken {
		err = fmt.Errorf("%w (choose other ports with -node-port)", err)
	}
	return stores, err
}

func describeNodes(cfg config) ([]cluster.Config, error) {
	nodes := make([]cluster.Config, len(cfg.peers))
	tlsOf, err := certificates(cfg)
	if err != nil {
		return nil, err
	}
	for i := range nodes {
		nodes[i] = cluster.Config{
			Name: nodeName(i), Addr: cfg.peers[i], Peers: cfg.peers, Options: braid.Options{Logger: slog.Default()},
		}
		nodes[i].TLS, err = tlsOf(nodes[i].Name)
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func anyNodeIn(dir string, nodes []cluster.Config) bool {
	return slices.ContainsFunc(nodes, func(node cluster.Config) bool {
		_, err := os.Stat(filepath.Join(dir, node.Name, "raft"))
		return !errors.Is(err, fs.ErrNotExist)
	})
}
