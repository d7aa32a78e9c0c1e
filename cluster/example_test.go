package cluster_test

import (
	"context"
	"fmt"
	"log"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
)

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

	page, err := q.Before(cluster.Local(ctx), braid.End, 50) // asks no other node
	fmt.Println(len(page), err)
}
