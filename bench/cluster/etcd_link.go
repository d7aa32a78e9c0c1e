package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protodelim"
)

// A link queues one node's messages for another. etcd's library has no transport, so each link gets a TCP
// connection, which is flushed whenever the queue is empty.
type link chan *raftpb.Message

const (
	linkMessages    = 4096
	linkBufferBytes = 256 << 10 // as in hashicorp's transport
)

func (e *etcdCluster) connect() (err error) {
	l, err := listen()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	for _, from := range e.nodes {
		for i, to := range e.nodes {
			if from == to {
				continue
			}
			out, err := net.Dial("tcp", l.Addr().String())
			if err != nil {
				return err
			}
			e.closers = append(e.closers, out)
			in, err := l.Accept()
			if err != nil {
				return err
			}
			e.closers = append(e.closers, in)
			from.links[i] = make(link, linkMessages)
			e.spawn(func(ctx context.Context) error { return from.links[i].drain(ctx, out) })
			e.spawn(func(ctx context.Context) error { return receive(ctx, in, to.raft) })
		}
	}
	return nil
}

func (n *etcdNode) send(ctx context.Context, messages []*raftpb.Message) {
	for _, m := range messages {
		select {
		case n.links[m.GetTo()-1] <- m:
		case <-ctx.Done():
		}
	}
}

func (l link) drain(ctx context.Context, conn io.Writer) error {
	w := bufio.NewWriterSize(conn, linkBufferBytes)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case m := <-l:
			_, err := protodelim.MarshalTo(w, m)
			if err == nil && len(l) == 0 {
				err = w.Flush()
			}
			if err != nil {
				return err
			}
		}
	}
}

func receive(ctx context.Context, conn io.Reader, to raft.Node) error {
	r := bufio.NewReaderSize(conn, linkBufferBytes)
	for {
		m := new(raftpb.Message)
		if err := protodelim.UnmarshalFrom(r, m); err != nil {
			return err
		}
		if err := to.Step(ctx, m); err != nil {
			return err
		}
	}
}
