package aged

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

var topics = []string{callsTopic, chatTopic, noticesTopic, ordersTopic, presenceTopic, remindersTopic}

// listCalls list or describe what is not a message of a queue.
func listCalls() []call {
	return []call{
		{method: "Store.Topics", do: listTopics},
		{method: "Store.Queues", detail: "rooms", do: func(s *store) error { return s.listAnyQueues(chatTopic) }},
		{method: "Store.Queues", detail: "notices", do: func(s *store) error { return s.listAnyQueues(noticesTopic) }},
		{method: "Store.Queues", detail: "calls, behind the deleted ones", do: func(s *store) error {
			return s.listQueues(callsTopic, "", s.census.listed[callsTopic])
		}},
		{method: "Cursor.Info", detail: "a room", do: describeCursor},
		{method: "Store.Cursors", detail: "an inbox", do: listInbox},
		{method: "Store.Cursors", detail: "calls, behind the deleted ones", do: listCursorsOfCalls},
		{method: "Queue.Cursors", detail: "the lobby", do: func(s *store) error {
			groups := s.census.lobbyGroups
			i := s.random.IntN(len(groups) - listLength)
			return s.listCursors(s.Lobby, groups[i], groups[i+1:])
		}},
		{method: "Queue.Cursors", detail: "the deleted hall", do: func(s *store) error {
			return s.listCursors(s.Hall, "", nil)
		}},
		{method: "Store.Scheduled", do: listScheduled},
		{method: "Queue.Scheduled", do: listReminders},
		{method: "Store.Transactions", do: listTransactions},
		{method: "Store.Settings", do: func(s *store) error {
			return s.checkSetting(presenceTopic, "cleanup.policy", "compact")
		}},
		{method: "Store.Stats", do: stats},
	}
}

func listTopics(s *store) error {
	got, err := list(s, func() iter.Seq2[string, error] { return s.db.Topics(ctx) })
	if err != nil {
		return err
	}
	return checkEach(got, topics, func(got, want string) error { return expect("a topic", got, want) })
}

func (s *store) listAnyQueues(topic string) error {
	queues := s.census.listed[topic]
	i := s.random.IntN(len(queues) - listLength)
	return s.listQueues(topic, queues[i].Name, queues[i+1:])
}

// listQueues lists a page of the queues after a name. It is given all those.
func (s *store) listQueues(topic, after string, want []*queue) error {
	got, err := list(s, func() iter.Seq2[braid.QueueInfo, error] {
		return s.db.Queues(ctx, topic, braid.AfterName(after), braid.Limit(listLength))
	})
	if err != nil {
		return err
	}
	return checkEach(got, first(want, listLength), func(got braid.QueueInfo, q *queue) error { return q.checkInfo(got) })
}

func describeCursor(s *store) error {
	q, group := s.pickCursor()
	c := s.handle(q).Cursor(group)
	got, err := timed(s, func() (braid.CursorInfo, error) { return c.Info(ctx) })
	if err != nil {
		return err
	}
	return q.checkCursor(got, group)
}

// listInbox lists an account's cursors in its rooms and the lobby.
func listInbox(s *store) error {
	account := pick(s, s.census.accounts)
	group := accountName(account)
	got, err := list(s, func() iter.Seq2[braid.CursorInfo, error] { return s.db.Cursors(ctx, group, chatTopic) })
	if err != nil {
		return err
	}
	want := slices.DeleteFunc(s.roomsOf(account), func(q *queue) bool { return q.Deleted })
	slices.SortFunc(want, func(a, b *queue) int { return strings.Compare(a.Name, b.Name) })
	return checkEach(got, want, func(got braid.CursorInfo, q *queue) error { return q.checkCursor(got, group) })
}

func listCursorsOfCalls(s *store) error {
	got, err := list(s, func() iter.Seq2[braid.CursorInfo, error] {
		return s.db.Cursors(ctx, "", callsTopic, braid.Limit(listLength))
	})
	if err != nil {
		return err
	}
	return checkEach(got, first(s.census.listed[callsTopic], listLength), func(got braid.CursorInfo, q *queue) error {
		return q.checkCursor(got, q.groups()[0])
	})
}

// listCursors lists a page of a queue's cursors after a name. It is given the groups of all those.
func (s *store) listCursors(q *queue, after string, want []string) error {
	h := s.handle(q)
	got, err := list(s, func() iter.Seq2[braid.CursorInfo, error] {
		return h.Cursors(ctx, braid.AfterName(after), braid.Limit(listLength))
	})
	if err != nil {
		return err
	}
	return checkEach(got, first(want, listLength), q.checkCursor)
}

func listScheduled(s *store) error {
	got, err := list(s, func() iter.Seq2[braid.ScheduledMessage, error] {
		return s.db.Scheduled(ctx, remindersTopic, braid.Limit(listLength))
	})
	if err != nil {
		return err
	}
	previous := s.Now
	for _, m := range got {
		if m.DeliverAt.Before(previous) {
			return harness.Wrongf("a message for %v is listed after %v", m.DeliverAt, previous)
		}
		previous = m.DeliverAt
	}
	return expect("the count of scheduled messages", len(got), listLength)
}

func listReminders(s *store) error {
	account := pick(s, s.census.accounts)
	h := s.db.Queue(remindersTopic, accountName(account))
	got, err := list(s, func() iter.Seq2[braid.ScheduledMessage, error] { return h.Scheduled(ctx) })
	if err != nil {
		return err
	}
	return checkEach(got, s.Accounts[account].Reminders, func(got braid.ScheduledMessage, want braid.ID) error {
		return expect("a reminder", got.ID, want)
	})
}

// listTransactions lists only the next to time out, since the smaller store may have few open.
func listTransactions(s *store) error {
	got, err := list(s, func() iter.Seq2[braid.Transaction, error] {
		return s.db.Transactions(ctx, ordersTopic, braid.Limit(1))
	})
	if err != nil {
		return err
	}
	return checkEach(got, first(s.Transactions, 1), checkTransaction)
}

func (s *store) checkSetting(topic, name, value string) error {
	got, err := timed(s, func() ([]braid.Setting, error) { return s.db.Settings(ctx, topic) })
	if err == nil && !slices.Contains(got, braid.Setting{Name: name, Value: value, Source: braid.SourceTopic}) {
		return harness.Wrongf("the settings of %s lack %s=%s: %v", topic, name, value, got)
	}
	return err
}

func stats(s *store) error {
	got, err := timed(s, func() (braid.Stats, error) { return s.db.Stats(ctx) })
	return errors.Join(err, got.Health, expect("whether the log has bytes", got.LogBytes > 0, true))
}
