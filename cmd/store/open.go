package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/suggest"
)

// dir returns the store's folder.
func (c *call) dir() (string, error) {
	dir := dirFlag.or(c, os.Getenv("BRAID_DIR"))
	if dir == "" {
		return "", c.usagef("no store is named; give --dir DIR, or set BRAID_DIR")
	}
	return dir, nil
}

// holdsLog reports whether a folder has a commit log, so that opening it would not make a store.
func holdsLog(dir string) bool {
	segments, _ := os.ReadDir(filepath.Join(dir, commitlog.Dir)) // Open will say why not
	return len(segments) > 0
}

// open opens the store, for the caller to pass to closeStore. Most commands want one of reading,
// writing and creating instead.
func (c *call) open(opts braid.Options) (*braid.Store, error) {
	dir, err := c.dir()
	if err != nil {
		return nil, err
	}
	opts.Logger = slog.New(warnings{con: c.console})
	return braid.Open(dir, opts)
}

// closeStore closes a store after work that ended with workErr, and returns what went wrong in all.
func closeStore(s *braid.Store, workErr error) error {
	err := s.Close()
	if err == nil {
		return workErr
	}
	err = fmt.Errorf("close the store: %w", err)
	status, hint := judge(err) // it outweighs bad input, or finding nothing
	return &failure{status, errors.Join(workErr, err), hint}
}

func (c *call) with(opts braid.Options, work func(*braid.Store) error) error {
	s, err := c.open(opts)
	if err != nil {
		return err
	}
	return closeStore(s, work(s))
}

// reading runs work on the store, opened read-only: it takes no lock and writes nothing.
func (c *call) reading(work func(*braid.Store) error) error {
	return c.with(braid.Options{ReadOnly: true}, work)
}

// creating runs work on the store, opened for writing and made first if there is none.
func (c *call) creating(work func(*braid.Store) error) error { return c.with(braid.Options{}, work) }

// writing runs work on a store that exists already, opened for writing.
func (c *call) writing(work func(*braid.Store) error) error {
	dir, err := c.dir()
	if err == nil && !holdsLog(dir) {
		err = c.reading(func(*braid.Store) error { return nil }) // it says what is there instead
	}
	if err != nil {
		return err
	}
	return c.creating(work)
}

// warnIfUnknown tells of a --topic or a --queue that the store does not have. That is no error,
// since a queue exists from its first message on, but it is often a slip.
func (c *call) warnIfUnknown(s *braid.Store) error {
	topic, queue := topicFlag.of(c), queueFlag.of(c)
	if topic == "" {
		return nil
	}
	if queue != "" {
		if info, err := s.Queue(topic, queue).Info(c.ctx); err != nil || info.Next > 0 {
			return err
		}
	}
	for _, err := range s.Queues(c.ctx, topic) {
		if err == nil && queue != "" {
			c.warnf("topic %q has no queue %q%s", topic, queue, c.nearest(s, topic, queue))
		}
		return err
	}
	c.warnf("there is no topic %q%s", topic, c.nearest(s, "", topic))
	return nil
}

// nearest returns the end of a message that offers the queue of a topic that is most like a name
// or, if the topic is empty, the topic that is. It gives up quietly.
func (c *call) nearest(s *braid.Store, topic, name string) string {
	names := func(yield func(string) bool) {
		left, last := 20_000, ""
		for info, err := range s.Queues(c.ctx, topic) {
			next := info.Queue
			if topic == "" {
				next = info.Topic
			}
			if left--; err != nil || left < 0 || next != last && !yield(next) {
				return
			}
			last = next
		}
	}
	if nearest, ok := suggest.Nearest(name, names); ok {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
