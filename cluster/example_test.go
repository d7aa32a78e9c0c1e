package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
)

// These examples listen at fixed ports, so they state no output, and "go test" only compiles them.

// Create runs once, on one machine. Every node, the first one too, then calls Open.
func ExampleCreate() {
	dir, err := os.MkdirTemp("", "braid-example")
	try(err)
	defer func() { try(os.RemoveAll(dir)) }()

	config := cluster.Config{Name: "a", Addr: "127.0.0.1:7420"}
	try(cluster.Create(dir, config))
	fmt.Println("a second call is refused:", errors.Is(cluster.Create(dir, config), braid.ErrConflict))
}

// Three nodes run in one process here. On machines of their own, each would set Config.TLS from LoadTLS, in place of
// PlainTCP.
func ExampleOpen() {
	dir, err := os.MkdirTemp("", "braid-example")
	try(err)
	defer func() { try(os.RemoveAll(dir)) }()
	ctx := context.Background()

	peers := []string{"127.0.0.1:7420", "127.0.0.1:7421", "127.0.0.1:7422"}
	var nodes []*braid.Store
	for i, name := range []string{"a", "b", "c"} {
		config := cluster.Config{Name: name, Addr: peers[i], Peers: peers, PlainTCP: true}
		if i == 0 {
			try(cluster.Create(filepath.Join(dir, name), config))
		}
		s, err := cluster.Open(ctx, filepath.Join(dir, name), config)
		try(err)
		nodes = append(nodes, s)
	}

	receipt, err := nodes[1].Queue("chat", "alice:bob").Append(ctx, braid.Message{Body: []byte("Lunch?")})
	try(err)
	r, err := nodes[2].Get(ctx, receipt.ID())
	try(err)
	fmt.Printf("node c has %q\n", r.Body)
	for _, s := range nodes {
		try(s.Close())
	}
}

// Without a majority, a page that may be behind is better than none.
func ExampleLocal() {
	s, remove := exampleNode("127.0.0.1:7420")
	defer remove()
	ctx := context.Background()

	q := s.Queue("chat", "alice:bob")
	page, err := q.Before(ctx, braid.End, 50)
	if errors.Is(err, cluster.ErrUnavailable) {
		page, err = q.Before(cluster.Local(ctx), braid.End, 50)
	}
	try(err)
	fmt.Println(len(page), "messages")
}

func ExampleClient_Status() {
	_, remove := exampleNode("127.0.0.1:7420")
	defer remove()

	client := cluster.Client{Peers: []string{"127.0.0.1:7420"}, PlainTCP: true}
	members, err := client.Status(context.Background())
	try(err)
	for _, m := range members {
		fmt.Println(m.Name, m.Role, m.Applied, m.Trouble)
	}
}

// exampleNode starts a cluster of one node in a temporary directory, and returns a function that closes and removes it.
func exampleNode(addr string) (s *braid.Store, remove func()) {
	dir, err := os.MkdirTemp("", "braid-example")
	try(err)
	config := cluster.Config{Name: "a", Addr: addr, PlainTCP: true}
	try(cluster.Create(dir, config))
	s, err = cluster.Open(context.Background(), dir, config)
	try(err)
	_, err = s.Token(context.Background()) // Any query waits until a leader has been elected.
	try(err)
	return s, func() { try(errors.Join(s.Close(), os.RemoveAll(dir))) }
}

// try stands for a program's handling of errors.
func try(err error) {
	if err != nil {
		panic(err)
	}
}
