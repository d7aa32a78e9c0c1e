package main

import (
	"errors"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/cluster/replica"
)

var clusterCreateCommand = &command{
	name:     "create",
	summary:  "Make a new or existing store the first node of a cluster",
	synopsis: "--name NAME [--addr HOST:PORT]",
	details: `Makes the store in --dir, with all that it holds, the only member of a new cluster. A directory that is
missing or empty gets a new store. It needs the writer's lock, and starts nothing.

Run it once, for one node. The others start with empty directories, and join that one.`,
	examples: []string{`store cluster create --dir data --name a --addr 10.0.0.1:7420`},
	flags:    []flag{nameFlag, addrFlag},
	run:      runClusterCreate,
}

type createdNode struct {
	Dir  string `json:"dir"`
	Name string `json:"name"`
	Addr string `json:"addr"`
}

func runClusterCreate(c *call) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	if err := c.require(nameFlag); err != nil {
		return err
	}
	node := createdNode{dir, nameFlag.of(c), addrFlag.or(c, replica.DefaultAddr)}
	config := cluster.Config{Name: node.Name, Addr: node.Addr, Options: braid.Options{Logger: c.logger()}}
	switch err := cluster.Create(dir, config); {
	case errors.Is(err, braid.ErrConflict):
		return &failure{exitFailed, err, `Start it with "store cluster run". To found another cluster with its data, first remove the directory raft in it.`}
	case err != nil:
		return err
	case jsonFlag.on(c):
		return c.jsonLines().Encode(node)
	}
	if err := c.sayf("The store in %s is now node %s of a new cluster, at %s.", dir, node.Name, node.Addr); err != nil {
		return err
	}
	return c.sayf(`Start it with the application or "store cluster run", and then the others with --peers %s.`, node.Addr)
}
