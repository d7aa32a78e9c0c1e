package sim

import (
	"fmt"
	"slices"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// listKeys checks the listings of keys. The first of them may have to rebuild the views, and no later one may.
func (s *Sim) listKeys() error {
	var failure error
	checker := s.checker(s.store, s.history.current())
	checker.Excuse = func(err error) bool {
		failure = err
		return s.excused(err)
	}
	if err := checker.CheckKeys(s.ctx); err != nil {
		return brokenIf(err, "query")
	}
	s.KeyRebuilds += s.warnings.drop(view.ErrIncomplete)
	queue := pick(s.random, s.words.Queues...)
	if failure != nil || !s.history.current().Compacts(queue.Topic()) {
		return failure
	}
	return brokenIf(s.pageKeys(queue, pick(s.random, "", "k")), "page the keys")
}

// pageKeys takes a queue's keys as an application does, each page from the last key of the one before.
func (s *Sim) pageKeys(queue commitlog.QueueName, prefix string) error {
	var got, want []commitlog.Offset
	for _, m := range s.shown().Keys(queue, []byte(prefix)) {
		want = append(want, m.Offset)
	}
	q := public(s.store).Queue(queue.Split())
	var last []byte
	for range len(want) + 1 {
		for r, err := range q.Keys(s.ctx, braid.Prefix(prefix), braid.AfterKey(last), braid.Limit(1+s.random.IntN(2))) {
			if err != nil {
				return err
			}
			got = append(got, commitlog.Offset(r.Offset))
			last = r.Key
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("those of %q that start with %q have their values at %d, want %d", queue, prefix, got, want)
	}
	return nil
}
