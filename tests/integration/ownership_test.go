package integration_test

import (
	"strconv"
	"testing"

	"github.com/braidlog/braid"
)

// scribble overwrites all that a message can reach, spare capacity included.
func scribble(m braid.Message) {
	fill := func(b []byte) {
		for i := range b[:cap(b)] {
			b[:cap(b)][i] = '#'
		}
	}
	fill(m.Key)
	fill(m.Body)
	for _, key := range m.LookupKeys {
		fill(key)
	}
	for _, h := range m.Headers {
		fill(h.Value)
	}
	clear(m.LookupKeys[:cap(m.LookupKeys)])
	clear(m.Headers[:cap(m.Headers)])
}

func fullMessages(n int) []braid.Message {
	messages := make([]braid.Message, n)
	for i := range messages {
		messages[i] = fullMessage(strconv.Itoa(i))
	}
	return messages
}

// copyingQueries returns what each query that copies makes of the queue t/q of full messages,
// beside what it should.
func copyingQueries(t *testing.T, s *braid.Store, all []braid.Record) map[string]struct{ got, want []braid.Record } {
	t.Helper()
	ctx, q, n := t.Context(), s.Queue("t", "q"), len(all)
	latest := must(q.Latest(ctx, []byte("k"), []byte("k")))(t)
	get := func() braid.Record { return must(s.Get(ctx, all[0].ID()))(t) }
	return map[string]struct{ got, want []braid.Record }{
		"Read":   {readAll(t, q), all},
		"Follow": {must(collect(q.Follow(ctx, 0, braid.Limit(n))))(t), all},
		"After":  {must(q.After(ctx, braid.Start, n))(t), all},
		"Before": {must(q.Before(ctx, braid.End, n))(t), all},
		"Lookup": {must(collect(q.Lookup(ctx, []byte("alice"))))(t), reversed(all)},
		"Latest": {[]braid.Record{*latest[0], *latest[1]}, []braid.Record{all[n-1], all[n-1]}},
		"Get":    {[]braid.Record{get(), get()}, []braid.Record{all[0], all[0]}},
	}
}

func TestChangingARecordChangesNothingElse(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	all := s.putBatch("t", "q", fullMessages(300)...)
	for parity := range 2 { // the second round also finds whatever the first did to the store
		for name, answer := range copyingQueries(t, s.Store, all) {
			var got, want []braid.Record
			for i, r := range answer.got {
				if i%2 == parity {
					scribble(r.Message)
				} else {
					got, want = append(got, r), append(want, answer.want[i])
				}
			}
			wantRecords(t, name, got, want)
		}
	}
}

func TestAppendingToAFieldLeavesTheOthers(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	all := s.putBatch("t", "q", fullMessages(20)...)
	for name, answer := range copyingQueries(t, s.Store, all) {
		for _, r := range answer.got {
			for _, field := range [][]byte{r.Key, r.Body, r.LookupKeys[0], r.LookupKeys[1], r.Headers[0].Value, r.Headers[1].Value} {
				_ = append(field, '#')
			}
		}
		wantRecords(t, name, answer.got, answer.want)
	}
}

func TestRecordsOutliveTheStore(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	all := s.putBatch("t", "q", fullMessages(300)...)
	answers := copyingQueries(t, s.Store, all)
	var kept []string
	check(t, s.Queue("t", "q").Scan(t.Context(), 0, func(r *braid.Record) bool {
		kept = []string{r.Topic, r.Queue, r.Tag, r.Headers[0].Key}
		return false
	}))
	check(t, s.Close())

	for name, answer := range answers {
		wantRecords(t, name, answer.got, answer.want)
	}
	wantEqual(t, "the strings that Scan lent", kept, []string{"t", "q", "paid", "trace"})
}

func TestWritesNeitherKeepNorChangeTheirInput(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		m := fullMessage("single")
		want := []braid.Record{recordOf(fullMessage("single"), must(s.Queue("t", "q").Append(t.Context(), m))(t))}
		wantEqual(t, "the message after Append", m, fullMessage("single"))
		scribble(m)

		var b braid.Batch
		m = fullMessage("batched")
		check(t, b.Append("t", "q", m))
		wantEqual(t, "the message after Batch.Append", m, fullMessage("batched"))
		scribble(m)
		want = append(want, recordOf(fullMessage("batched"), must(s.Write(t.Context(), &b))(t)[0]))

		s.inEveryState(func(t *testing.T, s *braid.Store) {
			for name, answer := range copyingQueries(t, s, want) {
				wantRecords(t, name, answer.got, answer.want)
			}
		})
	})
}

// A caller that builds its keys in one buffer writes the next while a lookup is still to be read.
func TestLookupDoesNotKeepItsKey(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	want := reversed(s.putBatch("t", "q", numbered(10)...))

	key := []byte("k")
	found := s.Lookup(t.Context(), "t", key)
	key[0] = '#'
	wantRecords(t, "with the key changed before the loop", must(collect(found))(t), want)

	var got []braid.Record
	key[0] = 'k'
	for r, err := range s.Lookup(t.Context(), "t", key) {
		got, key[0] = append(got, must(r, err)(t)), '#'
	}
	wantRecords(t, "with the key changed inside the loop", got, want)
}
