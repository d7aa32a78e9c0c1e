package viewset

import (
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/keyorder"
)

// This file is about the rows that deleted queues and cursors leave in the views: how a listing steps over them, and
// how an erasure removes them.

// ListQueues is consumequeue.View.Queues, but starts past the deleted queues that an earlier listing has found.
func (s *Set) ListQueues(
	prefix, from commitlog.QueueName, limit int,
) (names []commitlog.QueueName, next commitlog.QueueName, err error) {
	return s.Queues.Queues(prefix, commitlog.QueueName(s.vacancies.Skip(string(max(prefix, from)))), limit)
}

// SkipDeletedQueues returns the first name from one on, among those with a prefix, of a queue that exists by all that
// has been applied. If there is none, it returns a name past them all.
func (s *Set) SkipDeletedQueues(prefix, from commitlog.QueueName) (commitlog.QueueName, error) {
	rows := view.Listing{
		Prefix: string(prefix),
		Page: func(from string, limit int) (keys []string, _ string, _ error) {
			names, next, err := s.Queues.Queues(prefix, commitlog.QueueName(from), limit)
			for _, name := range names {
				keys = append(keys, string(name))
			}
			return keys, string(next), err
		},
		Alive: func(key string) (bool, error) { return s.Exists(commitlog.QueueName(key), consumequeue.Unbounded) },
	}
	first, err := s.vacancies.Search(rows, string(from))
	return commitlog.QueueName(first), err
}

// SkipDeletedCursors moves a listing on to its first cursor that exists by all that has been applied.
func (s *Set) SkipDeletedCursors(l cursors.Listing) (cursors.Listing, error) {
	return s.Cursors.SkipDeleted(l, s.HasCursor)
}

// HasCursor reports whether a cursor exists by all that has been applied.
func (s *Set) HasCursor(id cursors.ID) (bool, error) {
	row, err := s.Cursor(id)
	return row.Offset != cursors.None, err
}

func (s *Set) forgetVacancies() {
	s.vacancies.Forget()
	s.Cursors.ForgetVacancies()
	s.KeyOrder.ForgetVacancies()
}

// IsRetired reports whether a queue has been retired, and has not been used since.
func (s *Set) IsRetired(queue commitlog.QueueName) (bool, error) {
	retired, err := s.Retired.Next(queue)
	if retired == 0 || err != nil {
		return false, err
	}
	next, err := s.Queues.Next(queue, consumequeue.Unbounded)
	return next == retired, err
}

// EraseNames rewrites those of the views' files that name a topic, a cursor, a key or, if asked, a queue whose records
// an erasure has removed from the log. A view holds nothing else that an erasure has to reach. One of up to smallBytes
// is rewritten whole.
func (s *Set) EraseNames(ctx context.Context, m view.Merging, ofQueues bool, smallBytes int64) error {
	defer s.forgetVacancies()
	m.MaxBytes = min(m.MaxBytes, s.MaxFileBytes())
	byQueue := []view.View{s.Marks.Lifecycle(), s.Queues.Lifecycle(), s.Times.Lifecycle()}
	for _, v := range s.All {
		m := m
		switch {
		case FileBytes(v) <= smallBytes:
			m.All = true
		case v == s.Settings.Lifecycle():
			m.All = len(s.Settings.Unset()) > 0 // A topic's row goes only together with the oldest file.
		case v == s.Cursors.Lifecycle():
			m.Only = inTable(func(t *view.Table) (bool, error) { return cursors.NamesRemoved(t, m.RemovedSet, s.HasCursor) })
		case v == s.KeyOrder.Lifecycle():
			m.Only = inTable(func(t *view.Table) (bool, error) {
				return keyorder.NamesRemoved(t, m.RemovedSet, s.hasVersion)
			})
		case ofQueues && slices.Contains(byQueue, v):
			m.Only = inTable(s.namesRetiredQueue)
		}
		if m.All || m.Only != nil {
			if _, err := v.Merge(ctx, m); err != nil {
				return err
			}
		}
		if err := v.AwaitReplaced(ctx); err != nil {
			return err
		}
	}
	return nil
}

func inTable(test func(*view.Table) (bool, error)) func(view.Section) (bool, error) {
	return func(contents view.Section) (bool, error) {
		t, err := view.OpenTable(contents)
		if err != nil {
			return false, err
		}
		return test(t)
	}
}

func (s *Set) namesRetiredQueue(t *view.Table) (found bool, _ error) {
	err := view.Join([]*view.Table{t}, "", func(key []byte, _ []view.Section) (more bool, err error) {
		found, err = s.IsRetired(commitlog.QueueName(key))
		return !found, err
	})
	return found, err
}
