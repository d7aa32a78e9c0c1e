package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/braidlog/braid/internal/cluster/certs"
)

const (
	nodes    = 3
	loopback = "127.0.0.1"
)

// A system is three nodes that keep one sequence of messages.
type system interface {
	// write returns a message's place in the sequence, from 0, once a majority has synced it. It does not keep m.
	write(ctx context.Context, writer int, m *message) (offset int64, err error)
	// replica visits all that one node holds itself, in order, once that has caught up with the leader.
	// It is called after the last write. The bytes are valid only during the visit.
	replica(ctx context.Context, node int, visit visitor) error
	// close stops whatever has been started.
	close() error
}

type visitor func(offset int64, key, body []byte) error

// A reader is a system whose linearizable reads are measured.
type reader interface {
	// read returns how many messages there are, counting all that were acknowledged before the call.
	read(ctx context.Context) (int64, error)
}

// A starter returns a system in a directory, with a leader and three voters. The system has to be closed even if
// there is an error.
type starter func(ctx context.Context, dir string) (system, error)

var errLeaderMoved = errors.New("the leader changed during the run; is the machine busy?")

func nodeName(i int) string { return fmt.Sprint("n", i) }

func listen() (net.Listener, error) { return net.Listen("tcp", loopback+":0") }

// freeAddrs picks ports for nodes that have to know each other's before they listen.
func freeAddrs() (addrs []*net.TCPAddr, err error) {
	for range nodes {
		l, failure := listen()
		if failure != nil {
			return nil, failure
		}
		defer func() { err = errors.Join(err, l.Close()) }() // not yet, or the port could be picked twice
		addrs = append(addrs, l.Addr().(*net.TCPAddr))
	}
	return addrs, nil
}

// certify returns each node's TLS configuration, under a new authority.
func certify() ([]*tls.Config, error) {
	authority, err := certs.NewAuthority()
	if err != nil {
		return nil, err
	}
	configs := make([]*tls.Config, nodes)
	for i := range configs {
		configs[i], err = authority.TLS(nodeName(i), loopback)
		if err != nil {
			return nil, err
		}
	}
	return configs, nil
}

// await tries something until it works.
func await(ctx context.Context, what string, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, err)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

var errNotYet = errors.New("out of time")

// until waits for a condition.
func until(ctx context.Context, what string, holds func() bool) error {
	return await(ctx, what, func() error {
		if holds() {
			return nil
		}
		return errNotYet
	})
}
