package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
)

// A placement says at which node a writer is. Node 0 leads.
type placement func(writer int) (node int)

func atLeader(int) int      { return 0 }
func spread(writer int) int { return writer % nodes }

// braidCluster is Braid with its default settings, through its public API: one queue, whose keys it indexes.
type braidCluster struct {
	place  placement
	client cluster.Client
	term   cluster.Term
	stores []*braid.Store
	queues []*braid.Queue
}

func startBraid(place placement) starter {
	return func(ctx context.Context, dir string) (system, error) {
		b := &braidCluster{place: place}
		return b, b.start(ctx, dir)
	}
}

func (b *braidCluster) start(ctx context.Context, dir string) error {
	addrs, err := freeAddrs()
	if err != nil {
		return err
	}
	security, err := certify()
	if err != nil {
		return err
	}
	b.client = cluster.Client{Peers: []string{addrs[0].String()}, TLS: security[0]}
	for i := range nodes {
		c := cluster.Config{Name: nodeName(i), Addr: addrs[i].String(), Peers: b.client.Peers, TLS: security[i]}
		directory := filepath.Join(dir, c.Name)
		if i == 0 {
			if err := cluster.Create(directory, c); err != nil {
				return err
			}
		}
		s, err := cluster.Open(ctx, directory, c)
		if err != nil {
			return err
		}
		b.stores, b.queues = append(b.stores, s), append(b.queues, s.Queue("bench", "q"))
	}
	return await(ctx, "three voters", func() (err error) {
		b.term, err = b.steadyTerm(ctx)
		return err
	})
}

// steadyTerm returns the term, if node 0 leads and the others vote. With learners, a write would need one sync.
func (b *braidCluster) steadyTerm(ctx context.Context) (term cluster.Term, _ error) {
	members, err := b.client.Status(ctx)
	if err != nil {
		return 0, err
	}
	followers := 0
	for _, m := range members {
		if m.Role == cluster.Follower {
			followers++
		} else if m.Role == cluster.Leader && m.Name == nodeName(0) {
			term = m.Term
		}
	}
	if term == 0 || followers != nodes-1 {
		return 0, fmt.Errorf("the members are %+v", members)
	}
	return term, nil
}

func (b *braidCluster) write(ctx context.Context, writer int, m *message) (int64, error) {
	receipt, err := b.queues[b.place(writer)].Append(ctx, braid.Message{Key: m.key(), Body: m.body()})
	return int64(receipt.Offset), err
}

// replica makes a linearizable query, which waits for the node to catch up and then reads its own files.
func (b *braidCluster) replica(ctx context.Context, node int, visit visitor) error {
	if term, err := b.steadyTerm(ctx); term != b.term {
		return errors.Join(errLeaderMoved, err)
	}
	for r, err := range b.queues[node].Read(ctx, braid.Start) {
		if err == nil {
			err = visit(int64(r.Offset), r.Key, r.Body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *braidCluster) close() (err error) {
	for _, s := range b.stores {
		err = errors.Join(err, s.Close())
	}
	return err
}
