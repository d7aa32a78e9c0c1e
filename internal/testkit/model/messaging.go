package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/settings"
)

// Messaging is what a store holds besides messages and settings.
type Messaging struct {
	Cursors       map[cursors.ID]cursors.Value
	Joins         map[cursors.ID]cursors.Join // the last of each cursor, which may have been deleted since
	Receipts      map[dedupe.Key]*Remembered  // the last with each key, until cleaning has trimmed it
	Scheduled     []*Scheduled                // in the order of their release
	NextScheduled commitlog.Offset
	Transactions  map[string]*Transaction
}

// Remembered is what a write with a dedupe key returned, or how a transaction ended.
type Remembered struct {
	Kind     commitlog.Kind
	Topic    string
	StoredAt commitlog.Stamp
	Since    commitlog.Stamp  // when its window began, which is StoredAt unless it has replaced another
	Receipts []dedupe.Receipt // as duplicates
	Ended    bool             // it had expired when its window was lengthened
}

// Scheduled is a message that waits. Its Offset is its number among those.
type Scheduled struct {
	commitlog.Record
	Due commitlog.Time
}

// A Transaction is an open one.
type Transaction struct {
	Deadline commitlog.Time
	Asks     bool
	Order    commitlog.Offset // rises with each that is prepared, or that a deletion reaches
	Deleted  []int            // the places, among all that were prepared, of the messages that have been deleted
	command.Command
}

func (m Messaging) clone() Messaging {
	return Messaging{
		maps.Clone(m.Cursors), maps.Clone(m.Joins), maps.Clone(m.Receipts), slices.Clone(m.Scheduled), m.NextScheduled,
		maps.Clone(m.Transactions),
	}
}

func (m *Messaging) diff(want *Messaging) error {
	sameScheduled := func(a, b *Scheduled) bool { return a.Due == b.Due && Same(&a.Record, &b.Record) }
	switch {
	case !maps.Equal(m.Cursors, want.Cursors):
		return fmt.Errorf("the cursors are %+q, want %+q", fmt.Sprint(m.Cursors), fmt.Sprint(want.Cursors))
	case !maps.EqualFunc(m.Receipts, want.Receipts, sameRemembered):
		return fmt.Errorf("there are %d receipts, want %d, or they differ", len(m.Receipts), len(want.Receipts))
	case m.NextScheduled != want.NextScheduled || !slices.EqualFunc(m.Scheduled, want.Scheduled, sameScheduled):
		return fmt.Errorf("%d of %d messages are still scheduled, want %d of %d, or they differ", len(m.Scheduled), m.NextScheduled, len(want.Scheduled), want.NextScheduled)
	case !maps.EqualFunc(m.Transactions, want.Transactions, sameTransaction):
		return fmt.Errorf("the transactions are %q, want %q, or they differ", slices.Sorted(maps.Keys(m.Transactions)), slices.Sorted(maps.Keys(want.Transactions)))
	}
	return nil
}

func sameRemembered(a, b *Remembered) bool {
	return a.Kind == b.Kind && a.Topic == b.Topic && a.StoredAt == b.StoredAt && a.Since == b.Since && a.Ended == b.Ended &&
		slices.Equal(a.Receipts, b.Receipts)
}

func sameTransaction(a, b *Transaction) bool {
	return a.Deadline == b.Deadline && a.Asks == b.Asks && slices.Equal(a.Deleted, b.Deleted) && slices.Equal(a.Options, b.Options) &&
		slices.EqualFunc(a.Records, b.Records, func(x, y commitlog.Record) bool {
			if !x.OwnTime && !y.OwnTime {
				x.Time = y.Time
			}
			x.StoredAt = y.StoredAt
			return x.Kind == y.Kind && x.OwnTime == y.OwnTime && Same(&x, &y)
		})
}

const defaultDedupeWindow settings.Value = 24 * 60 * 60 * 1000

// expiry returns when a receipt of a topic that counts from some time leaves its window.
func (s *State) expiry(topic string, from commitlog.Stamp) commitlog.Stamp {
	return from.Add(s.settingOr(topic, settings.DedupeWindowMs, defaultDedupeWindow).Duration())
}

// A write is one command under way.
type write struct {
	*State
	now      commitlog.Stamp
	owed     bool
	receipts []dedupe.Receipt
	keys     map[dedupe.Key]*Remembered // that it has used
	began    commitlog.Position         // the state's end before it
	doomed   map[place]bool             // the messages that its deletions have named
}

func (s *State) withinWindow(r *Remembered, now commitlog.Stamp) bool {
	return now < s.expiry(r.Topic, r.Since) && s.expiry(r.Topic, 0) > 0
}

// ownReceipt returns the key and the receipt that a message stands for, as they are written at a time.
func ownReceipt(m *commitlog.Record, now commitlog.Stamp) (dedupe.Key, *Remembered) {
	receipts := []dedupe.Receipt{{Offset: m.Offset, StoredAt: m.StoredAt, Duplicate: true}}
	return dedupe.InQueue(m.Queue, string(m.Key)), &Remembered{commitlog.KindReceipt, m.Queue.Topic(), now, m.StoredAt, receipts, false}
}

// standsIn reports whether a message stands for its own receipt, and its key has not expired for good.
func (s *State) standsIn(m *commitlog.Record) bool { return m.KeyIsDedupeKey && !s.expired[placeOf(m)] }

// KeepKeys gives their receipts to the messages that stood for their own and have gone within their window.
func (s *State) KeepKeys(now commitlog.Stamp) *State {
	if len(s.dying) == 0 {
		return s
	}
	s = s.clone()
	for _, m := range s.dying {
		key, r := ownReceipt(m, now)
		if last := s.Receipts[key]; s.standsIn(m) && s.withinWindow(r, now) && r.supersedes(last) {
			s.Receipts[key] = r
		}
	}
	s.dying = nil
	return s
}

// supersedes reports whether a message's own receipt counts in place of the last that its key has, which may be nil.
func (r *Remembered) supersedes(last *Remembered) bool {
	return last == nil || last.Ended || r.Since > last.Since
}

// recall returns the last use of a key, if that is within its window.
func (w *write) recall(key dedupe.Key) *Remembered {
	if r := w.keys[key]; r != nil {
		return r
	}
	last := w.Receipts[key]
	for _, m := range w.Where(w.standsIn) {
		if its, r := ownReceipt(m, w.now); its == key && r.supersedes(last) {
			last = r
		}
	}
	if last == nil || last.Ended || !w.withinWindow(last, w.now) {
		return nil
	}
	return last
}

// standsAlone reports whether a message gets no receipt, since its key is its dedupe key, and neither an
// expiry time nor a policy is bound to kill it within its window.
func (w *write) standsAlone(m *commitlog.Record, t command.WriteOptions) bool {
	topic := m.Queue.Topic()
	window := w.settingOr(topic, settings.DedupeWindowMs, defaultDedupeWindow)
	retention := w.settingOr(topic, settings.RetentionMs, settings.Unlimited)
	trimmed := w.settingOr(topic, settings.RetentionBytes, settings.Unlimited) != settings.Unlimited ||
		retention != settings.Unlimited && retention < window
	expires := m.Expires != 0 && m.Expires < w.expiry(topic, w.now)
	compactsOnly := w.settingOr(topic, settings.CleanupPolicy, settings.Delete) == settings.Compact
	return t.KeyText != "" && t.KeyText == string(m.Key) && !t.Scheduled && window > 0 &&
		!t.Dies && !expires && (compactsOnly || !trimmed)
}

func (w *write) remember(key dedupe.Key, kind commitlog.Kind, topic string, receipts []dedupe.Receipt) {
	receipts = slices.Clone(receipts)
	for i := range receipts {
		receipts[i].Duplicate = true
	}
	w.Receipts[key] = &Remembered{kind, topic, w.now, w.now, receipts, false}
	w.keys[key] = w.Receipts[key]
}

// Do carries out a command of messages, moves and deletions, or a step of a transaction. If it is refused, the
// error is one that the store's has to match.
func (s *State) Do(c *command.Command, now commitlog.Stamp) (_ *State, _ []dedupe.Receipt, err error) {
	w := write{State: s.clone(), now: now, keys: map[dedupe.Key]*Remembered{}, began: s.end, doomed: map[place]bool{}}
	switch first := w.recall(c.Key); {
	case c.Txn != nil:
		err = w.step(c)
	case retryWouldDelete(c):
		err = errs.Invalid
	case first != nil && sentAgain(c, first):
		err = w.addForgotten(c, first)
		w.remember(c.Key, commitlog.KindReceipt, "", w.receipts)
	case first != nil:
		w.receipts = first.Receipts
	default:
		err = w.addAll(c)
		if !c.Key.IsZero() {
			w.remember(c.Key, commitlog.KindReceipt, "", w.receipts)
		}
	}
	if err != nil {
		return s, nil, err
	}
	if len(w.doomed) > 0 {
		w.State = w.Without(func(m *commitlog.Record) bool { return w.doomed[placeOf(m)] })
	}
	return w.State, w.receipts, nil
}

func optionsAt(c *command.Command, i int) command.WriteOptions {
	if len(c.Options) == 0 {
		return command.WriteOptions{}
	}
	return c.Options[i]
}

// sentAgain reports whether a batch can be the one that is remembered, and some of that went to a deleted topic.
func sentAgain(c *command.Command, first *Remembered) bool {
	messages := slices.DeleteFunc(slices.Clone(c.Records), func(r commitlog.Record) bool { return r.Kind != commitlog.KindMessage })
	return len(messages) == len(first.Receipts) && slices.ContainsFunc(first.Receipts, dedupe.Receipt.Forgotten)
}

func (w *write) addForgotten(c *command.Command, first *Remembered) error {
	for i, r := range c.Records {
		if r.Kind != commitlog.KindMessage {
			continue
		}
		if earlier := first.Receipts[len(w.receipts)]; !earlier.Forgotten() {
			w.receipts = append(w.receipts, earlier)
		} else if err := w.ownMessage(c, i); err != nil {
			return err
		}
	}
	return nil
}

func (w *write) addAll(c *command.Command) error {
	if len(c.Deletions) > 0 {
		if err := w.deleteStored(c.Deletions); err != nil {
			return err
		}
	}
	for i, r := range c.Records {
		w.dropAt(c, i)
		var err error
		if r.Kind == commitlog.KindCursor {
			err = w.move(&r, optionsAt(c, i))
		} else {
			err = w.ownMessage(c, i)
		}
		if err != nil {
			return err
		}
	}
	w.dropAt(c, len(c.Records))
	return nil
}

func (w *write) keyless(m *commitlog.Record) bool {
	return m.Kind == commitlog.KindMessage && m.Key == nil && w.Compacts(m.Queue.Topic())
}

func (w *write) message(m commitlog.Record, t command.WriteOptions) error {
	switch first := w.recall(t.Key); {
	case first != nil:
		r := first.Receipts[0]
		w.receipts = append(w.receipts, dedupe.Receipt{Queue: m.Queue, Offset: r.Offset, StoredAt: r.StoredAt, Scheduled: r.Scheduled, Duplicate: true})
		return nil
	case w.keyless(&m) && !w.owed:
		return errs.Invalid
	case !w.meets(&m, t):
		return errs.Conflict
	case t.Skips && t.Expect >= w.Queues[m.Queue].Next:
		w.State = w.SkipTo(m.Queue, t.Expect)
	case t.Expects && t.Expect != w.Queues[m.Queue].Next:
		return errs.Conflict
	}
	m = w.stamped(m, w.now)
	m.KeyIsDedupeKey = w.standsAlone(&m, t)
	if t.Scheduled {
		m.Offset = w.NextScheduled
		m.Envelope = pending.ReleaseKey(m.Offset, w.now)
		w.NextScheduled++
		w.Scheduled = append(w.Scheduled, &Scheduled{m, t.Due})
		slices.SortStableFunc(w.Scheduled, func(a, b *Scheduled) int { return a.Due.Compare(b.Due) })
	} else {
		m.Offset = w.add(m)
	}
	receipt := dedupe.Receipt{Queue: m.Queue, Offset: m.Offset, StoredAt: w.now, Scheduled: t.Scheduled}
	w.receipts = append(w.receipts, receipt)
	if !t.Scheduled {
		receipt.Queue = ""
	}
	switch {
	case m.KeyIsDedupeKey:
		_, w.keys[t.Key] = ownReceipt(&m, w.now)
		if expired := w.Receipts[t.Key]; expired != nil && expired.Topic == "" { // An erasure has moved it out of its topic.
			delete(w.Receipts, t.Key)
		}
	case !t.Key.IsZero():
		w.remember(t.Key, commitlog.KindReceipt, m.Queue.Topic(), []dedupe.Receipt{receipt})
	}
	return nil
}

func (w *write) move(r *commitlog.Record, t command.WriteOptions) error {
	id, q := cursors.ID{Group: string(r.Key), Queue: r.Queue}, w.Queues[r.Queue]
	to := cursors.Value{Offset: min(r.Offset, q.Next), Retry: cursors.ValueOf(r.Body).Retry}
	if r.Offset == command.QueueStart {
		to.Offset = q.Start
	}
	from := w.Cursor(id)
	switch {
	case r.Offset > q.Next && r.Offset != commitlog.EndOffset && !w.owed:
		return errs.Invalid
	case t.Existing && from.Offset == cursors.None:
		return errs.NotFound
	case t.Expects && t.Expect != from.Offset:
		return command.ErrMoved
	case t.Forward && to.Offset <= from.Offset, to.Offset == from.Offset && to.Attempts == from.Attempts:
	case to.Offset == cursors.None:
		delete(w.Cursors, id)
	default:
		w.Cursors[id] = to
		if from.Offset == cursors.None {
			w.Joins[id] = cursors.Join{At: w.nextPosition(), From: to.Offset}
		} else if join := w.Joins[id]; join.At >= w.began { // The join comes with its batch's last move.
			w.Joins[id] = cursors.Join{At: w.nextPosition(), From: join.From}
		}
	}
	return nil
}

// Cursor returns a cursor's value, whose offset is cursors.None if it does not exist.
func (s *State) Cursor(id cursors.ID) cursors.Value {
	if v, exists := s.Cursors[id]; exists {
		return v
	}
	return cursors.Value{Offset: cursors.None}
}

func (w *write) step(c *command.Command) error {
	s, key := c.Txn, dedupe.OfTransaction(c.Txn.Name)
	open, ended := w.Transactions[s.Name], cmp.Or(w.recall(key), new(Remembered))
	switch {
	case s.Kind == commitlog.KindBegin && (open != nil || ended.Kind == commitlog.KindCommit):
		return errs.Conflict
	case s.Kind == commitlog.KindBegin:
		return w.prepare(c)
	case open != nil:
		delete(w.Transactions, s.Name)
		if s.Kind == commitlog.KindCommit {
			w.owed = true
			if err := w.addAll(&open.Command); err != nil {
				return err
			}
			for _, place := range open.Deleted {
				w.receipts = slices.Insert(w.receipts, place, dedupe.Receipt{Offset: commitlog.Offset(place), StoredAt: w.now, Deleted: true})
			}
		}
		w.remember(key, s.Kind, "", w.receipts)
	case ended.Kind == 0:
		return errs.NotFound
	case ended.Kind != s.Kind:
		return errs.Conflict
	default:
		w.receipts = ended.Receipts
	}
	return nil
}

func (w *write) prepare(c *command.Command) error {
	canFail := func(t command.WriteOptions) bool { return t.Expects || t.OnKey != command.AnyKey || t.Existing }
	if !c.Key.IsZero() || slices.ContainsFunc(c.Options, canFail) ||
		slices.ContainsFunc(c.Records, func(m commitlog.Record) bool { return w.keyless(&m) }) {
		return errs.Invalid
	}
	next := map[commitlog.QueueName]commitlog.Offset{}
	for i, r := range c.Records {
		if r.Kind == commitlog.KindMessage && (len(c.Options) == 0 || !c.Options[i].Scheduled) {
			next[r.Queue]++
		} else if r.Kind == commitlog.KindCursor && r.Offset != commitlog.EndOffset && r.Offset > w.Queues[r.Queue].Next+next[r.Queue] {
			return errs.Invalid
		}
	}
	t := &Transaction{Deadline: w.now.Add(c.Txn.Timeout).Time(), Asks: c.Txn.HasResolver, Command: command.Command{Records: c.Records, Options: c.Options}}
	for _, other := range w.Transactions {
		t.Order = max(t.Order, other.Order+1)
	}
	w.Transactions[c.Txn.Name] = t
	return nil
}

// Deliver releases the scheduled messages that are due.
func (s *State) Deliver(now commitlog.Stamp) *State {
	s = s.clone()
	for ; len(s.Scheduled) > 0 && !now.Time().Before(s.Scheduled[0].Due); s.Scheduled = s.Scheduled[1:] {
		s.add(s.stamped(s.Scheduled[0].Record, now))
	}
	return s
}

// Cancel removes scheduled messages.
func (s *State) Cancel(doomed func(*commitlog.Record) bool) *State {
	s = s.clone()
	s.Scheduled = slices.DeleteFunc(s.Scheduled, func(m *Scheduled) bool { return doomed(&m.Record) })
	return s
}

// Overdue returns the names of the transactions that are past their deadlines, in that order.
func (s *State) Overdue(now commitlog.Stamp) []string {
	names := slices.SortedFunc(maps.Keys(s.Transactions), func(a, b string) int {
		x, y := s.Transactions[a], s.Transactions[b]
		return cmp.Or(x.Deadline.Compare(y.Deadline), cmp.Compare(x.Order, y.Order))
	})
	return slices.DeleteFunc(names, func(name string) bool { return now.Time().Before(s.Transactions[name].Deadline) })
}
