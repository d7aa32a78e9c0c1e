package viewset_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/keyorder"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/timeline"
	"github.com/braidlog/braid/internal/view/viewset"
	"github.com/braidlog/braid/timeindex"
)

// An oracle puts random questions about a queue to a view, and answers them by brute force too.
type oracle func(*world, commitlog.QueueName) error

// oracles has an entry for each view, by its name. A view that lacks one fails the suite.
var oracles = map[string]oracle{
	settings.Name:         askSettings,
	compaction.Name:       askMarks,
	consumequeue.Name:     askQueues,
	timeindex.Name:        askTimes,
	indexfile.Name:        askKeys,
	keyorder.Name:         askKeyOrder,
	pending.ExpiriesName:  askExpiries,
	cursors.Name:          askCursors,
	pending.ScheduleName:  func(w *world, _ commitlog.QueueName) error { return askPending(w, w.set.Schedule) },
	pending.DeadlinesName: func(w *world, _ commitlog.QueueName) error { return askPending(w, w.set.Deadlines) },
	retired.Name:          askRetired,
	timeline.Name:         askTimelines,
}

// ask returns how the views differ from the model.
func (w *world) ask() (err error) {
	for _, name := range queues {
		for _, v := range w.set.All {
			if failure := oracles[v.Directory().Name()](w, name); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", v.Directory().Name(), failure))
			}
		}
		err = errors.Join(err, askLive(w, name))
	}
	return err
}

func (w *world) check(step string) {
	w.t.Helper()
	if err := errors.Join(w.ask(), w.set.Check()); err != nil {
		w.t.Fatalf("%s: %v", step, err)
	}
}

func askSettings(w *world, name commitlog.QueueName) (err error) {
	own := map[[2]string][]byte{}
	for _, r := range w.records {
		if r.Kind == commitlog.KindSettings {
			own[[2]string{r.Queue.Topic(), r.Headers[0].Key}] = r.Headers[0].Value
		}
	}
	for _, s := range w.set.Settings.All(name.Topic()) {
		got := s.ID.Format(s.Value)
		want, source := got, settings.BuiltIn
		if text := own[[2]string{name.Topic(), s.ID.String()}]; text != nil {
			want, source = string(text), settings.Topic
		} else if text := own[[2]string{"", s.ID.String()}]; text != nil {
			want, source = string(text), settings.Store
		}
		if got != want || s.Source != source {
			err = errors.Join(err, differ(s.ID, []any{got, s.Source}, []any{want, source}, nil))
		}
	}
	return err
}

func askMarks(w *world, name commitlog.QueueName) error {
	q := w.queues[name]
	for offset := range q.next + 1 {
		if dead, err := w.set.IsDead(name, offset); dead != q.isDead(offset) || err != nil {
			return differ(offset, dead, q.isDead(offset), err)
		}
	}
	var want []compaction.MarkRef
	for _, r := range w.records {
		if r.Queue == name && r.Kind >= commitlog.KindStub && r.Kind <= commitlog.KindErased {
			want = append(want, compaction.MarkRef{Location: r.Location, Kind: r.Kind, Offset: r.Offset})
		}
	}
	refs, refsErr := w.set.Marks.Refs(name, nil)
	state, err := w.set.Marks.State(name)
	if max(q.Compacted, state.Compacted) <= q.retired.Next { // A merge may forget it, since all offsets below are dead.
		state.Compacted = q.Compacted
	}
	return errors.Join(differ("notes", refs, want, refsErr), differ("state", state, q.State, err))
}

func askRetired(w *world, name commitlog.QueueName) error {
	var inTopic, inAny commitlog.Position
	for other, q := range w.queues {
		inAny = max(inAny, q.retired.DroppedAt)
		if other.Topic() == name.Topic() {
			inTopic = max(inTopic, q.retired.DroppedAt)
		}
	}
	next, nextErr := w.set.Retired.Next(name)
	ofTopic, topicErr := w.set.LastErasedDeletion(commitlog.JoinName(name.Topic(), ""))
	ofPrefix, prefixErr := w.set.LastErasedDeletion(name[:1])
	return errors.Join(differ("next", next, w.queues[name].retired.Next, nextErr),
		differ("topic", ofTopic, inTopic, topicErr), differ("prefix", ofPrefix, inAny, prefixErr))
}

// anyRange returns a query and its answer among the messages that pass a test.
func (w *world) anyRange(name commitlog.QueueName, passes func(commitlog.Offset) bool) (q consumequeue.Query, want []consumequeue.Entry) {
	anyOffset := func() commitlog.Offset { return commitlog.Offset(w.random.Int64N(int64(w.queues[name].next) + 2)) }
	q = consumequeue.Query{
		Queue: name, From: pick(w, 0, anyOffset()), To: pick(w, commitlog.EndOffset, anyOffset()), Below: w.anyPosition(),
		Backward: pick(w, false, true), ByTag: pick(w, false, true), Tag: pick(w, tags...),
	}
	for _, r := range w.messages(name) {
		if r.Offset >= q.From && r.Offset < q.To && r.Position < q.Below && passes(r.Offset) && (!q.ByTag || w.sameHash(r.Tag, q.Tag)) {
			want = append(want, consumequeue.Entry{Location: r.Location, Offset: r.Offset, KeyIsDedupeKey: r.KeyIsDedupeKey})
		}
	}
	if q.Backward {
		slices.Reverse(want)
	}
	return q, want
}

// assign returns a queue's next offset as a writer does, who loads the queue only if it has to.
func assign(set *viewset.Set, name commitlog.QueueName) (commitlog.Offset, error) {
	next, err := set.Assign(name)
	if !errors.Is(err, view.ErrNotResident) {
		return next, err
	}
	if err := set.LoadQueue(name); err != nil {
		return 0, err
	}
	return set.Assign(name)
}

func askQueues(w *world, name commitlog.QueueName) error {
	q, want := w.anyRange(name, func(commitlog.Offset) bool { return true })
	limit := pick(w, 1, 7, 1000)
	got, findErr := w.set.Queues.Find(&q, make([]consumequeue.Entry, 0, limit))
	next, nextErr := assign(w.set, name)

	var gotNames, wantNames []commitlog.QueueName
	for _, other := range queues {
		hasRow := w.queues[other].next > 0 || slices.ContainsFunc(w.records, func(r commitlog.Record) bool { return r.Queue == other && r.Kind == commitlog.KindStub })
		if other.Topic() == name.Topic() && hasRow && !w.queues[other].purged {
			wantNames = append(wantNames, other)
		}
	}
	listErr := w.set.EachQueue(commitlog.JoinName(name.Topic(), ""), func(n commitlog.QueueName) error {
		gotNames = append(gotNames, n)
		return nil
	})
	return errors.Join(differ(q, got, want[:min(limit, len(want))], findErr),
		differ("next", next, w.queues[name].next, nextErr), differ("queues", gotNames, wantNames, listErr))
}

// askLive covers the questions that take both the consume queue and the marks.
func askLive(w *world, name commitlog.QueueName) error {
	model := w.queues[name]
	q, want := w.anyRange(name, func(o commitlog.Offset) bool { return !model.isDead(o) })
	var got []consumequeue.Entry
	liveErr := w.set.EachLive(q, func(e consumequeue.Entry) bool {
		got = append(got, e)
		return true
	})
	wantInfo := viewset.Info{Queue: name, First: model.next, Next: model.next, Exists: model.next > model.Dropped}
	for _, r := range w.messages(name) {
		if !model.isDead(r.Offset) {
			wantInfo.First, wantInfo.Messages = min(wantInfo.First, r.Offset), wantInfo.Messages+1
		}
	}
	info, _, err := w.set.Info(name, w.writer.Written())
	return errors.Join(differ(q, got, want, liveErr), differ("info", info, wantInfo, err))
}

// askTimes looks for the first live message at or after a time, only in the spans that it is given.
func askTimes(w *world, name commitlog.QueueName) error {
	t, messages := w.anyTime(), w.messages(name)
	firstIn := func(first, last commitlog.Offset) int {
		return slices.IndexFunc(messages, func(r commitlog.Record) bool {
			return r.Offset >= first && r.Offset <= last && !r.Time.Before(t) && !w.queues[name].isDead(r.Offset)
		})
	}
	for from := commitlog.Offset(0); ; {
		span, found, err := w.set.Times.Find(name, t, from)
		got := -1
		if found {
			got, from = firstIn(span.First, span.Last), span.Last+1
		}
		if got >= 0 || !found || err != nil {
			return differ(t, got, firstIn(0, commitlog.EndOffset), err)
		}
	}
}

// askKeys demands every match, newest first. Any other candidate has to be a record of the log.
func askKeys(w *world, name commitlog.QueueName) error {
	wholeTopic, since, until := commitlog.JoinName(name.Topic(), ""), w.anyTime(), w.anyTime()
	q := indexfile.Query{
		Queue: pick(w, name, wholeTopic), Key: w.anyKey(), LookupKeys: pick(w, false, true), Below: w.anyPosition(),
		Since: pick(w, nil, &since), Until: pick(w, nil, &until),
	}
	isKey := func(key []byte) bool { return key != nil && bytes.Equal(key, q.Key) }
	var got, want []commitlog.Position
	others := map[commitlog.Position]bool{}
	for _, r := range slices.Backward(w.records) {
		if r.Kind == commitlog.KindMessage && r.Position < q.Below &&
			(r.Queue == q.Queue || q.Queue == wholeTopic && r.Queue.Topic() == name.Topic()) &&
			(isKey(r.Key) || q.LookupKeys && slices.ContainsFunc(r.LookupKeys, isKey)) &&
			(q.Since == nil || !r.Time.Before(since)) && (q.Until == nil || !until.Before(r.Time)) {
			want = append(want, r.Position)
		} else {
			others[r.Position] = r.Position < q.Below
		}
	}
	for page := q; ; page.Below = got[len(got)-1] {
		hits, err := w.set.Keys.Find(&page, make([]indexfile.Hit, 0, pick(w, 1, 5, 100)))
		for _, hit := range hits {
			got = append(got, hit.Position)
		}
		if len(hits) == 0 || err != nil {
			return differ(q, slices.DeleteFunc(got, func(p commitlog.Position) bool { return others[p] }), want, err)
		}
	}
}

// askKeyOrder demands the messages that were appended while their topic was compacted, and that the view knows
// whether it lacks others.
func askKeyOrder(w *world, name commitlog.QueueName) error {
	key, prefix := w.anyKey(), w.anyKey()
	var got, want []keyorder.Version
	var wantKeys [][]byte
	from, fromErr := w.set.KeyOrder.CompleteFrom(name.Topic())
	for _, r := range slices.Backward(w.messages(name)) {
		if !w.compacted[r.Position] && r.Position >= from && w.set.Settings.Compacts(name) {
			return errors.Join(fromErr, fmt.Errorf("the view lacks position %d, but is complete from %d", r.Position, from))
		}
		if !w.compacted[r.Position] || r.Key == nil {
			continue
		}
		if bytes.Equal(r.Key, key) {
			want = append(want, keyorder.VersionOf(&r))
		}
		if bytes.HasPrefix(r.Key, prefix) {
			wantKeys = append(wantKeys, r.Key)
		}
	}
	slices.SortFunc(wantKeys, bytes.Compare)
	versionsErr := w.set.KeyOrder.EachVersion(name, key, func(v keyorder.Version) (bool, error) {
		got = append(got, v)
		return true, nil
	})
	var gotKeys [][]byte
	keysErr := w.set.KeyOrder.EachKey(name, prefix, nil, 10, func(listed []byte, versions *keyorder.Versions) error {
		gotKeys = append(gotKeys, bytes.Clone(listed))
		if !bytes.Equal(listed, key) {
			return nil
		}
		var got []keyorder.Version
		err := versions.Each(func(v keyorder.Version) (bool, error) {
			got = append(got, v)
			return true, nil
		})
		return differ(key, got, want, err)
	})
	return errors.Join(fromErr, differ(key, got, want, versionsErr),
		differ(prefix, gotKeys, slices.CompactFunc(wantKeys, bytes.Equal), keysErr))
}

// askExpiries takes the entries of all queues, since a constant hash lets them all through.
func askExpiries(w *world, _ commitlog.QueueName) error {
	var got, want []pending.Expiry
	for _, r := range w.records {
		if r.Expires != 0 {
			want = append(want, pending.Expiry{Due: r.Expires, Position: r.Position})
		}
	}
	slices.SortStableFunc(want, func(a, b pending.Expiry) int { return cmp.Compare(a.Due, b.Due) })
	err := w.set.Expiries.Each("", pending.Expiry{}, func(e pending.Expiry) bool {
		got = append(got, e)
		return true
	})
	if len(want) > 0 && w.set.Expiries.Next() > want[0].Due {
		return differ("next", w.set.Expiries.Next(), want[0].Due, err)
	}
	return differ("all", got, want, err)
}

// sameHash reports whether the consume queue takes two tags for one, as docs/formats/consumequeue.md has it.
func (w *world) sameHash(a, b string) bool {
	hash := func(tag string) uint64 {
		if tag == "" {
			return 0
		}
		return w.hash.OfString(tag) % (1 << 12)
	}
	return hash(a) == hash(b)
}
