package aged

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/braidlog/braid"
)

// A read asks for pageLength messages, and a listing or a lookup for listLength items.
const pageLength, listLength = 20, 10

// readCalls change nothing.
func readCalls() []call { return slices.Concat(queueCalls(), lookupCalls(), listCalls(), inboxCalls()) }

// in returns a call for each of some places.
func in(method, detail string, do func(*store, place) error, places ...place) (calls []call) {
	for _, p := range places {
		calls = append(calls, call{
			method: method, detail: strings.TrimSpace(detail + " " + p.name), do: func(s *store) error { return do(s, p) },
		})
	}
	return calls
}

// list times the loop over an iterator, and the call that makes it.
func list[T any](s *store, items func() iter.Seq2[T, error]) ([]T, error) {
	return timed(s, func() ([]T, error) { return collect(items()) })
}

func queueCalls() []call {
	limit := braid.Limit(pageLength)
	return slices.Concat(
		in("Queue.Before", "newest of", newestPage(func(_ *store, h *braid.Queue) ([]braid.Record, error) {
			return h.Before(ctx, braid.End, pageLength)
		}), aRoom, lobby, compacted),
		in("Queue.ReadBefore", "newest of", newestPage(func(s *store, h *braid.Queue) ([]braid.Record, error) {
			err := h.ReadBefore(ctx, &s.page, braid.End, pageLength)
			return s.page.Records, err
		}), aRoom),
		in("Queue.After", "anywhere in", pageAnywhere, lobby, compacted),
		in("Queue.ReadAfter", "oldest of", oldestPage(func(s *store, h *braid.Queue) ([]braid.Record, error) {
			err := h.ReadAfter(ctx, &s.page, braid.Start, pageLength)
			return s.page.Records, err
		}), aRoom),
		in("Queue.Read", "oldest of", oldestPage(func(_ *store, h *braid.Queue) ([]braid.Record, error) {
			return collect(h.Read(ctx, braid.Start, limit))
		}), aRoom, compacted, journal),
		in("Queue.Follow", "oldest of", oldestPage(func(_ *store, h *braid.Queue) ([]braid.Record, error) {
			return collect(h.Follow(ctx, braid.Start, limit))
		}), aRoom),
		in("Queue.Before", "newest last versions of", newestVersions, aRoom),
		in("Queue.Keys", "anywhere in", pageOfKeys, compacted),
		in("Queue.Scan", "oldest of", scanOldest, aRoom),
		in("Queue.Count", "", count, aRoom, lobby, compacted),
		in("Queue.Count", "a tag in", countMentions, lobby),
		in("Queue.OffsetAt", "", seek, aRoom, lobby, compacted, journal),
		in("Queue.Info", "", describeQueue, aRoom, lobby, compacted, anExpired),
	)
}

type pageReader func(*store, *braid.Queue) ([]braid.Record, error)

func (s *store) readPage(q *queue, want []braid.Offset, read pageReader) error {
	h := s.handle(q)
	got, err := timed(s, func() ([]braid.Record, error) { return read(s, h) })
	if err != nil {
		return err
	}
	return checkEach(got, want, q.checkRecord)
}

func newestPage(read pageReader) func(*store, place) error {
	return func(s *store, p place) error {
		q := p.pick(s)
		return s.readPage(q, last(q.Live, pageLength), read)
	}
}

func oldestPage(read pageReader) func(*store, place) error {
	return func(s *store, p place) error {
		q := p.pick(s)
		return s.readPage(q, first(q.Live, pageLength), read)
	}
}

func pageAnywhere(s *store, p place) error {
	q := p.pick(s)
	after := pick(s, q.Live[:len(q.Live)-pageLength])
	return s.readPage(q, first(q.from(after+1), pageLength), func(_ *store, h *braid.Queue) ([]braid.Record, error) {
		return h.After(ctx, after, pageLength)
	})
}

func newestVersions(s *store, p place) error {
	q := p.pick(s)
	latest := slices.DeleteFunc(slices.Clone(q.Live), func(o braid.Offset) bool { return q.Entries[o].Superseded })
	return s.readPage(q, last(latest, pageLength), func(_ *store, h *braid.Queue) ([]braid.Record, error) {
		return h.Before(ctx, braid.End, pageLength, braid.LatestOnly())
	})
}

func pageOfKeys(s *store, p place) error {
	q, values := p.pick(s), s.census.values
	i := s.random.IntN(len(values) - pageLength)
	after := braid.AfterKey(keyOf(q.Entries[values[i]].Key))
	return s.readPage(q, values[i+1:][:pageLength], func(_ *store, h *braid.Queue) ([]braid.Record, error) {
		return collect(h.Keys(ctx, after, braid.Limit(pageLength)))
	})
}

func scanOldest(s *store, p place) error {
	q := p.pick(s)
	h, got := s.handle(q), make([]braid.Offset, 0, pageLength)
	err := s.time(func() error {
		return h.Scan(ctx, braid.Start, func(r *braid.Record) bool {
			got = append(got, r.Offset)
			return len(got) < pageLength
		})
	})
	if err == nil && !slices.Equal(got, first(q.Live, pageLength)) {
		return q.wrongf("a scan has visited %v", got)
	}
	return err
}

func count(s *store, p place) error {
	q := p.pick(s)
	h, from := s.handle(q), pick(s, q.Live)
	got, err := timed(s, func() (int64, error) { return h.Count(ctx, from) })
	if err != nil {
		return err
	}
	return expect("the count", got, int64(len(q.from(from))))
}

func countMentions(s *store, p place) error {
	q := p.pick(s)
	h, from := s.handle(q), pick(s, q.Live[:len(q.Live)/2])
	got, err := timed(s, func() (int64, error) {
		return h.Count(ctx, from, braid.WithTag(mentionTag), braid.Limit(pageLength))
	})
	if err != nil {
		return err
	}
	var want int64
	for _, offset := range q.from(from) {
		if offset%mentionEvery == 0 {
			want++
		}
		if want == pageLength {
			break
		}
	}
	return expect("the count", got, want)
}

// seek asks for the time of any message that a queue has had, dead or alive.
func seek(s *store, p place) error {
	q := p.pick(s)
	h, t := s.handle(q), q.timeOf(braid.Offset(s.random.Int64N(int64(q.Live[len(q.Live)-1])+1)))
	got, err := timed(s, func() (braid.Offset, error) {
		offset, found, err := h.OffsetAt(ctx, t)
		if !found {
			return braid.NoOffset, err
		}
		return offset, err
	})
	if err != nil {
		return err
	}
	return expect("the offset", got, q.since(t)[0])
}

func describeQueue(s *store, p place) error {
	q := p.pick(s)
	h := s.handle(q)
	got, err := timed(s, func() (braid.QueueInfo, error) { return h.Info(ctx) })
	if err != nil {
		return err
	}
	return q.checkInfo(got)
}

func lookupCalls() []call {
	limit := braid.Limit(listLength)
	return slices.Concat(
		in("Store.Get", "in", get, aRoom),
		in("Queue.Lookup", "a key in", lookUpKey, aRoom),
		in("Queue.Latest", "a key in", latestInQueue, aRoom, compacted),
		[]call{
			{method: "Store.Latest", detail: "the hot key", do: func(s *store) error { return s.latestPresence(hotKey) }},
			{method: "Store.Latest", detail: "the deleted hot key", do: func(s *store) error {
				return s.latestPresence(deletedKey)
			}},
			{method: "Scope.Latest", detail: "a key, in all topics", do: latestInAllTopics},
			{method: "Store.Lookup", detail: "an account", do: func(s *store) error {
				return s.lookUpAccount(func(key []byte) iter.Seq2[braid.Record, error] {
					return s.db.Lookup(ctx, chatTopic, key, limit)
				})
			}},
			{method: "Scope.Lookup", detail: "an account, in all topics", do: func(s *store) error {
				return s.lookUpAccount(func(key []byte) iter.Seq2[braid.Record, error] {
					return s.db.TopicPrefix("").Lookup(ctx, key, limit)
				})
			}},
			{method: "Store.Token", do: takeToken},
			{method: "Scope.Follow", detail: "the chat from any day", do: func(s *store) error {
				return s.readChat(func(after braid.Token) ([]braid.Change, error) {
					return collect(s.db.Topic(chatTopic).Follow(ctx, after, braid.Limit(pageLength)))
				})
			}},
			{method: "Scope.Changes", detail: "the chat from any day", do: func(s *store) error {
				return s.readChat(func(after braid.Token) ([]braid.Change, error) {
					changes, err := s.db.Topic(chatTopic).Changes(ctx, after, pageLength)
					return changes.List, err
				})
			}},
			{
				method: "Scope.Follow", detail: "the notices from the start", do: followNotices,
				grows: "It reads the log in order, past other topics, up to the first notice that has not expired",
			},
		})
}

func get(s *store, p place) error {
	q, offset := s.pickMessage(p)
	id := braid.Record{Topic: q.Topic, Queue: q.Name, Offset: offset, StoredAt: q.timeOf(offset)}.ID()
	got, err := timed(s, func() (braid.Record, error) { return s.db.Get(ctx, id) })
	if err != nil {
		return err
	}
	return q.checkRecord(got, offset)
}

func lookUpKey(s *store, p place) error {
	q, offset := s.pickMessage(p)
	h, key := s.handle(q), keyOf(q.Entries[offset].Key)
	got, err := list(s, func() iter.Seq2[braid.Record, error] { return h.Lookup(ctx, key) })
	if err != nil {
		return err
	}
	return checkEach(got, q.versions(offset), q.checkRecord)
}

func latestInQueue(s *store, p place) error {
	q, offset := s.pickMessage(p)
	h, key := s.handle(q), keyOf(q.Entries[offset].Key)
	return s.latest(q, offset, func() ([]*braid.Record, error) { return h.Latest(ctx, key) })
}

func latestInAllTopics(s *store) error {
	q, offset := s.pickMessage(aRoom)
	key := keyOf(q.Entries[offset].Key)
	return s.latest(q, offset, func() ([]*braid.Record, error) { return s.db.TopicPrefix("").Latest(ctx, key) })
}

func (s *store) latestPresence(number uint64) error {
	key := keyOf(number)
	return s.latest(s.Presence, s.Versions[number], func() ([]*braid.Record, error) {
		return s.db.Latest(ctx, presenceTopic, key)
	})
}

// latest times a query for the key whose last version is at an offset.
func (s *store) latest(q *queue, offset braid.Offset, query func() ([]*braid.Record, error)) error {
	got, err := timed(s, query)
	if err != nil {
		return err
	}
	return checkEach(got, []braid.Offset{offset}, func(r *braid.Record, offset braid.Offset) error {
		if r == nil {
			return expect("whether a key without a value is alive", q.isLive(offset), false)
		}
		return q.checkRecord(*r, offset)
	})
}

func (s *store) lookUpAccount(lookup func(key []byte) iter.Seq2[braid.Record, error]) error {
	account := pick(s, s.census.accounts)
	key := []byte(accountName(account))
	got, err := list(s, func() iter.Seq2[braid.Record, error] { return lookup(key) })
	if err != nil {
		return err
	}
	return checkEach(got, first(s.liveSent(account), listLength), func(r braid.Record, want messageRef) error {
		return s.room(want.Room).checkRecord(r, want.Offset)
	})
}

func takeToken(s *store) error {
	got, err := timed(s, func() (braid.Token, error) { return s.db.Token(ctx) })
	if err != nil {
		return err
	}
	_, err = collect(s.db.Topic(chatTopic).Follow(ctx, got, braid.Limit(0))) // which only checks the token
	return err
}

// readChat checks that a page from the start of a day has live messages from then on, in the order of their appends.
func (s *store) readChat(read func(after braid.Token) ([]braid.Change, error)) error {
	today := s.random.IntN(days - 1)
	got, err := timed(s, func() ([]braid.Change, error) { return read(s.Tokens[today]) })
	if err != nil {
		return err
	}
	previous := s.morning(today)
	for _, c := range got {
		q := s.census.roomsByName[c.Queue]
		if q == nil || c.StoredAt.Before(previous) {
			return s.Lobby.wrongf("a follower that had come to %v has got %+v", previous, c.Record)
		}
		if err := q.checkRecord(c.Record, c.Offset); err != nil {
			return err
		}
		previous = c.StoredAt
	}
	return expect("the count of changes", len(got), pageLength)
}

func followNotices(s *store) error {
	got, err := list(s, func() iter.Seq2[braid.Change, error] {
		return s.db.Topic(noticesTopic).Follow(ctx, "", braid.Limit(pageLength))
	})
	if err != nil {
		return err
	}
	for _, c := range got {
		expired := c.StoredAt.Before(s.Now.Add(-retention))
		err = errors.Join(err, expect("a change's topic", c.Topic, noticesTopic), expect("its expiry", expired, false))
	}
	return errors.Join(err, expect("the count of changes", len(got), pageLength))
}
