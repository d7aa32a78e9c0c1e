package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	natsStream  = "bench"
	natsSubject = "q"
)

// natsCluster is one file stream with three replicas, on servers with sync_interval: always.
//
// For such a stream, what is synced before an acknowledgement is its Raft log: each server calls fsync once for
// each batch of proposals, the leader before it sends the batch and a follower before it answers. The stream's
// own files are synced only when it takes a snapshot. So NATS promises what Braid does.
//
// NATS is spared what it can be. The key goes before the body in the payload, so there are no headers to parse
// and no index but that of one subject. There is no message ID to deduplicate by, no limit, no compression, no
// authentication of clients, and no consumer until the timing is over.
type natsCluster struct {
	attach  attachment
	servers []*server.Server
	leader  *server.Server
	conns   []*nats.Conn
	clients []jetstream.JetStream
	// consumers names one that reads each server's replica, by the server's name.
	consumers map[string]string
}

// An attachment connects a client to a server. An in-process connection is a pipe with no buffer, and plain
// TCP can beat it, so both are measured.
type attachment func(*server.Server) (*nats.Conn, error)

func inProcess(s *server.Server) (*nats.Conn, error) {
	return nats.Connect(s.ClientURL(), nats.NoReconnect(), nats.InProcessServer(s))
}

func overTCP(s *server.Server) (*nats.Conn, error) {
	return nats.Connect(s.ClientURL(), nats.NoReconnect())
}

// startNATS has the writers share so many connections to the stream's leader.
func startNATS(connections int, attach attachment) starter {
	return func(ctx context.Context, dir string) (system, error) {
		n := &natsCluster{attach: attach, consumers: map[string]string{}}
		if err := n.startServers(dir); err != nil {
			return n, err
		}
		if err := n.createStream(ctx); err != nil {
			return n, err
		}
		for range connections {
			client, err := n.connect(n.leader)
			if err != nil {
				return n, err
			}
			n.clients = append(n.clients, client)
		}
		return n, nil
	}
}

func (n *natsCluster) startServers(dir string) error {
	addrs, err := freeAddrs()
	if err != nil {
		return err
	}
	security, err := certify()
	if err != nil {
		return err
	}
	for i := range nodes {
		security[i].ClientAuth, security[i].ClientCAs = tls.RequireAndVerifyClientCert, security[i].RootCAs
		options := &server.Options{
			ServerName: nodeName(i), Host: loopback, Port: server.RANDOM_PORT, NoLog: true, NoSigs: true,
			JetStream: true, StoreDir: filepath.Join(dir, nodeName(i)), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "bench", Host: loopback, Port: addrs[i].Port, TLSConfig: security[i]},
		}
		for _, addr := range addrs {
			options.Routes = append(options.Routes, &url.URL{Scheme: "nats-route", Host: addr.String()})
		}
		s, err := server.NewServer(options)
		if err != nil {
			return err
		}
		n.servers = append(n.servers, s)
		s.Start()
		if !s.ReadyForConnections(setupTimeout) {
			return fmt.Errorf("server %s has not started", s.Name())
		}
	}
	return nil
}

func (n *natsCluster) connect(s *server.Server) (jetstream.JetStream, error) {
	conn, err := n.attach(s)
	if err != nil {
		return nil, err
	}
	n.conns = append(n.conns, conn)
	return jetstream.New(conn)
}

func leadsStream(s *server.Server) bool {
	return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, natsStream)
}

func (n *natsCluster) createStream(ctx context.Context) error {
	err := until(ctx, "three servers", func() bool {
		return slices.ContainsFunc(n.servers, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == nodes })
	})
	if err != nil {
		return err
	}
	client, err := n.connect(n.servers[0])
	if err != nil {
		return err
	}
	return await(ctx, "the stream", func() error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // a request that comes too early gets no answer
		defer cancel()
		stream, err := client.CreateStream(ctx, jetstream.StreamConfig{
			Name: natsStream, Subjects: []string{natsSubject}, Storage: jetstream.FileStorage, Replicas: nodes,
		})
		if err != nil {
			return err
		}
		// The stream's leader answers this, and only it knows how far the replicas are.
		state, err := stream.Info(ctx)
		if err != nil {
			return err
		}
		info, leader := state.Cluster, slices.IndexFunc(n.servers, leadsStream)
		behind := func(p *jetstream.PeerInfo) bool { return !p.Current }
		if leader < 0 || info == nil || len(info.Replicas) != nodes-1 || slices.ContainsFunc(info.Replicas, behind) {
			return errors.New("its replicas are not all current")
		}
		n.leader = n.servers[leader]
		return nil
	})
}

func (n *natsCluster) write(ctx context.Context, writer int, m *message) (int64, error) {
	ack, err := n.clients[writer%len(n.clients)].Publish(ctx, natsSubject, m[:])
	if err != nil {
		return 0, err
	}
	return int64(ack.Sequence) - 1, nil
}

// held returns how many messages a server has in its own store.
func held(s *server.Server) (uint64, error) {
	info, err := s.Jsz(nil)
	if err != nil {
		return 0, err
	}
	return info.Messages, nil
}

// consumerOn returns a consumer that one server feeds from its own store. The cluster chooses where a consumer
// runs, so it asks for more until one lands there.
func (n *natsCluster) consumerOn(ctx context.Context, s *server.Server) (jetstream.Consumer, error) {
	for n.consumers[s.Name()] == "" {
		c, err := n.clients[0].CreateConsumer(ctx, natsStream, jetstream.ConsumerConfig{
			AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: setupTimeout,
		})
		if err != nil {
			return nil, err
		}
		n.consumers[c.CachedInfo().Cluster.Leader] = c.CachedInfo().Name
	}
	// Another server may not have heard of the consumer yet, and would drop the first request for messages.
	client, err := n.connect(s)
	if err != nil {
		return nil, err
	}
	return client.Consumer(ctx, natsStream, n.consumers[s.Name()])
}

func (n *natsCluster) replica(ctx context.Context, node int, visit visitor) error {
	if !leadsStream(n.leader) {
		return errLeaderMoved
	}
	count, err := held(n.leader)
	if err != nil {
		return err
	}
	err = await(ctx, "it to catch up", func() error {
		own, err := held(n.servers[node])
		if err == nil && own != count {
			err = harness.Wrongf("it has %d messages, and the leader %d", own, count)
		}
		return err
	})
	if err != nil {
		return err
	}
	consumer, err := n.consumerOn(ctx, n.servers[node])
	if err != nil {
		return err
	}
	return consume(ctx, consumer, count, visit)
}

func consume(ctx context.Context, consumer jetstream.Consumer, count uint64, visit visitor) error {
	messages, err := consumer.Messages(jetstream.PullMaxMessages(5000), jetstream.PullExpiry(2*time.Second),
		jetstream.WithMessagesErrOnMissingHeartbeat(false)) // it asks again instead
	if err != nil {
		return err
	}
	defer messages.Stop()
	for range count {
		m, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		about, err := m.Metadata()
		if err == nil {
			err = visitJoined(visit, int64(about.Sequence.Stream)-1, m.Data())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *natsCluster) close() error {
	for _, conn := range n.conns {
		conn.Close()
	}
	for _, s := range n.servers {
		s.Shutdown()
		s.WaitForShutdown()
	}
	return nil
}
