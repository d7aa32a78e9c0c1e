package main

import (
	"errors"
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/storedir"
)

// errNode keeps a command from writing to one copy of a replicated store, which could then never
// rejoin its cluster.
var errNode = errors.New("a cluster's node, and a change to it alone would make it differ from the others")

const (
	writeToNodeHint = "Write through the application. Commands that can use an admin socket work beside a running node that has one. " +
		"To make this a plain store for good, stop the node and remove the directory raft in it."
	replaceNodeHint = "Move the directory aside and start the node with an empty one, so that it takes a copy from the others. " +
		`If no other node has the data, remove the directory raft in it and run "store repair".`
)

// isNode reports whether a directory is that of a cluster's node, running or not.
func isNode(dir string) bool {
	d, err := storedir.At(vfs.OS{}, dir)
	return err == nil && d.HasRaft()
}

// refuseNode fails if a directory is a node's.
func refuseNode(dir, hint string) error {
	if !isNode(dir) {
		return nil
	}
	return &failure{exitFailed, fmt.Errorf("%s is %w", dir, errNode), hint}
}

// maintaining is writing for work that appends no record. It takes a stopped node's directory too, where
// braid.Open appends none either.
func (c *call) maintaining(opts braid.Options, work func(*braid.Store) error) error {
	dir, err := c.dir()
	if err != nil || !isNode(dir) || !holdsLog(dir) {
		return c.writing(opts, work)
	}
	opts.Logger = c.logger()
	s, err := braid.Open(dir, opts)
	if err != nil {
		return err
	}
	return closeStore(s, work(s))
}
