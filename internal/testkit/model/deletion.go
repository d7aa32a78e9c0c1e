package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/settings"
)

// A Deletion is one of single messages.
type Deletion struct {
	Selects func(*commitlog.Record) bool
	Pending bool // it reaches scheduled and prepared messages too
}

// hidesValue reports whether a message is a tombstone that has to stay, since it hides a value in another queue.
func (s *State) hidesValue(m *commitlog.Record) bool { return (&Cleaning{Before: s}).hidesValue(m, s) }

// DeleteBefore removes a queue's messages below an offset, except for the tombstones that hide a value. The first
// of those becomes the queue's start.
func (s *State) DeleteBefore(queue commitlog.QueueName, before commitlog.Offset) *State {
	below := func(m *commitlog.Record) bool { return m.Queue == queue && m.Offset < before }
	start := before
	if held := s.Where(func(m *commitlog.Record) bool { return below(m) && s.hidesValue(m) }); len(held) > 0 {
		start = held[0].Offset
	}
	return s.Without(func(m *commitlog.Record) bool { return below(m) && !s.hidesValue(m) }).Trim(queue, start)
}

// Delete removes messages, in compacted topics the versions that they have superseded, and the dead letters
// of all those. It keeps a superseded tombstone that hides a value.
func (s *State) Delete(d Deletion) *State {
	next, _ := s.DeleteCounting(d, 0)
	return next
}

// DeleteCounting is Delete that also returns how many messages it has removed, without the dead letters and those that
// had expired by a time.
func (s *State) DeleteCounting(d Deletion, now commitlog.Stamp) (_ *State, count int64) {
	selected := s.Where(d.Selects)
	covered := func(m *commitlog.Record) bool {
		supersedesIt := func(later *commitlog.Record) bool { return supersedes(later, m) }
		return d.Selects(m) || s.Compacts(m.Queue.Topic()) && slices.ContainsFunc(selected, supersedesIt)
	}
	dies := func(m *commitlog.Record) bool { return d.Selects(m) || covered(m) && !s.hidesValue(m) }
	next := s.Without(func(m *commitlog.Record) bool { return dies(m) || slices.ContainsFunc(originals(m), covered) })
	count = int64(len(s.At(now).Where(dies)))
	if !d.Pending {
		return next, count
	}
	next = next.Cancel(d.Selects)
	count += int64(len(s.Scheduled) - len(next.Scheduled))
	count += next.withdraw(func(m *commitlog.Record) bool { return m.Kind == commitlog.KindMessage && d.Selects(m) })
	return next, count
}

// DeadLetterHeaders returns the headers that a message's dead letter gains.
func DeadLetterHeaders(m *commitlog.Record) []commitlog.Header {
	return []commitlog.Header{
		{Key: "dead-letter.group", Value: []byte("g")},
		{Key: "dead-letter.topic", Value: []byte(m.Queue.Topic())},
		{Key: "dead-letter.offset", Value: strconv.AppendInt(nil, int64(m.Offset), 10)},
		{Key: "dead-letter.attempts", Value: []byte("1")},
		{Key: "dead-letter.error", Value: []byte("failed")},
	}
}

// originals returns the messages that a dead letter is a copy of, whether or not they are alive.
func originals(letter *commitlog.Record) (list []*commitlog.Record) {
	_, queue := letter.Queue.Split()
	for i, h := range letter.Headers {
		if h.Key == "dead-letter.topic" {
			offset, _ := strconv.ParseInt(string(letter.Headers[i+1].Value), 10, 64) // DeadLetterHeaders has written it.
			m := *letter
			m.Queue = commitlog.JoinName(string(h.Value), queue)
			m.Offset = commitlog.Offset(offset)
			list = append(list, &m)
		}
	}
	return list
}

// withdraw takes records out of the open transactions, and returns how many. It changes the state itself.
func (s *State) withdraw(doomed func(*commitlog.Record) bool) (count int64) {
	names := slices.SortedFunc(maps.Keys(s.Transactions), func(a, b string) int {
		return cmp.Compare(s.Transactions[a].Order, s.Transactions[b].Order)
	})
	var order commitlog.Offset
	for _, t := range s.Transactions {
		order = max(order, t.Order)
	}
	for _, name := range names {
		t := s.Transactions[name]
		rest := t.without(doomed)
		if n := len(t.Records) - len(rest.Records); n > 0 {
			count += int64(n)
			order++
			rest.Order = order
			s.Transactions[name] = rest
		}
	}
	return count
}

func (t *Transaction) without(doomed func(*commitlog.Record) bool) *Transaction {
	rest := &Transaction{Deadline: t.Deadline, Asks: t.Asks, Deleted: slices.Clone(t.Deleted)}
	place := 0
	for i, r := range t.Records {
		for slices.Contains(t.Deleted, place) {
			place++
		}
		if !doomed(&r) {
			rest.Add(r, optionsAt(&t.Command, i))
		} else if r.Kind == commitlog.KindMessage {
			rest.Deleted = append(rest.Deleted, place)
		}
		if r.Kind == commitlog.KindMessage {
			place++
		}
	}
	slices.Sort(rest.Deleted)
	return rest
}

// Drop deletes a queue or, if that is empty, all of its topic's.
func (s *State) Drop(scope commitlog.QueueName) *State {
	within := func(m *commitlog.Record) bool { return Within(m, scope) }
	isCopy := func(m *commitlog.Record) bool { return slices.ContainsFunc(originals(m), within) }
	next := s.Without(isCopy).Cancel(within)
	next.withdraw(within)
	maps.DeleteFunc(next.Cursors, func(id cursors.ID, _ cursors.Value) bool { return within(&commitlog.Record{Queue: id.Queue}) })
	for name, q := range s.Queues {
		inQueue := func(m *commitlog.Record) bool { return m.Queue == name }
		emptied := q.Listed && len(next.Where(inQueue)) == 0
		switch {
		case within(&commitlog.Record{Queue: name}):
		case emptied && (slices.ContainsFunc(s.Where(inQueue), isCopy) || s.takesDeadLetters(name, scope)):
			maps.DeleteFunc(next.Cursors, func(id cursors.ID, _ cursors.Value) bool { return id.Queue == name })
		default:
			continue
		}
		next = next.Without(inQueue)
		next.Queues[name] = Queue{q.Next, q.Next, false}
	}
	return next
}

// takesDeadLetters reports whether a queue has the name of one in a scope, in another topic that holds a dead letter.
func (s *State) takesDeadLetters(queue, scope commitlog.QueueName) bool {
	topic, name := queue.Split()
	namesake := commitlog.JoinName(scope.Topic(), name)
	inScope := namesake == scope || Within(&commitlog.Record{Queue: namesake}, scope) && s.Queues[namesake].Listed
	if topic == scope.Topic() || !inScope {
		return false
	}
	return slices.ContainsFunc(s.Messages, func(m *commitlog.Record) bool { return m.Queue.Topic() == topic && originals(m) != nil })
}

// DropTopic deletes a topic at a time.
func (s *State) DropTopic(topic string, now commitlog.Stamp) *State {
	s = s.Drop(commitlog.JoinName(topic, ""))
	s.dying = slices.DeleteFunc(s.dying, func(m *commitlog.Record) bool { return m.Queue.Topic() == topic })
	maps.DeleteFunc(s.Settings, func(k Scoped, _ settings.Value) bool { return k.Topic == topic })
	for key, r := range s.Receipts {
		if r.Kind != commitlog.KindReceipt {
			continue
		}
		rest := Remembered{r.Kind, r.Topic, now, r.Since, slices.Clone(r.Receipts), r.Ended}
		for i, receipt := range r.Receipts {
			if r.Topic == topic || receipt.Queue.Topic() == topic || receipt.Topic == dedupe.DigestOf(topic) {
				rest.Receipts[i] = receipt.Forget()
			}
		}
		switch {
		case slices.Equal(rest.Receipts, r.Receipts):
		case !r.Ended && slices.ContainsFunc(rest.Receipts, func(r dedupe.Receipt) bool { return !r.Forgotten() }):
			s.Receipts[key] = &rest
		default:
			delete(s.Receipts, key)
		}
	}
	return s
}

// erased returns what an erasure at a time makes of some receipts, which is the same pointer if it leaves them.
func (s *State) erased(r *Remembered, now commitlog.Stamp) *Remembered {
	rest := Remembered{r.Kind, r.Topic, now, r.Since, slices.Clone(r.Receipts), r.Ended}
	for i, receipt := range r.Receipts {
		waits := receipt.Scheduled && slices.ContainsFunc(s.Scheduled, func(m *Scheduled) bool { return m.Offset == receipt.Offset })
		switch {
		case receipt.Deleted, waits:
		case receipt.Queue == "" && !s.usesTopic(r.Topic):
			receipt.Queue = commitlog.JoinName(r.Topic, "")
			rest.Receipts[i] = receipt.WithoutNames()
		case receipt.Queue != "" && !s.Queues[receipt.Queue].Listed:
			rest.Receipts[i] = receipt.WithoutNames()
		}
	}
	if r.Topic != "" && rest.Receipts[0].Deleted && !s.usesTopic(r.Topic) {
		rest.Topic = ""
	}
	if rest.Topic == r.Topic && slices.Equal(rest.Receipts, r.Receipts) {
		return r
	}
	return &rest
}

func (s *State) usesTopic(topic string) bool {
	for name, q := range s.Queues {
		if q.Listed && name.Topic() == topic {
			return true
		}
	}
	for setting := range s.Settings {
		if setting.Topic == topic {
			return true
		}
	}
	return false
}
