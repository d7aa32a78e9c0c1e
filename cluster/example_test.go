package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
)

// This runs once, on one machine. Every node, this one too, then calls Open.
func ExampleCreate() {
	if err := cluster.Create("data", cluster.Config{Name: "a", Addr: "10.0.0.1:7420"}); err != nil {
		log.Fatal(err)
	}
}

func ExampleOpen() {
	ctx := context.Background()
	certificates, err := cluster.LoadTLS("certs/ca.crt", "certs/a.crt", "certs/a.key")
	if err != nil {
		log.Fatal(err)
	}
	s, err := cluster.Open(ctx, "data", cluster.Config{
		Name:  "a",
		Addr:  "10.0.0.1:7420",
		Peers: []string{"10.0.0.1:7420", "10.0.0.2:7420", "10.0.0.3:7420"},
		TLS:   certificates,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { fmt.Println(s.Close()) }()

	q := s.Queue("chat", "alice:bob")
	receipt, err := q.Append(ctx, braid.Message{Body: []byte("Lunch?")})
	fmt.Println(receipt.Offset, err)
}

// Without a majority, a page that may be behind is better than none.
func ExampleLocal() {
	var s *braid.Store // from cluster.Open
	ctx, q := context.Background(), s.Queue("chat", "alice:bob")
	page, err := q.Before(ctx, braid.End, 50)
	if errors.Is(err, cluster.ErrUnavailable) {
		page, err = q.Before(cluster.Local(ctx), braid.End, 50)
	}
	fmt.Println(len(page), err)
}

func ExampleClient_Status() {
	certificates, err := cluster.LoadTLS("certs/ca.crt", "certs/a.crt", "certs/a.key")
	if err != nil {
		log.Fatal(err)
	}
	client := cluster.Client{Peers: []string{"10.0.0.1:7420", "10.0.0.2:7420"}, TLS: certificates}
	members, err := client.Status(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range members {
		fmt.Println(m.Name, m.Role, m.Applied, m.Trouble)
	}
}
