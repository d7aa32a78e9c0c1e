package compat

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A transcript is a store's answers, as text. It names each field that it shows, so that a later release
// can add others.
type transcript struct {
	strings.Builder
	t   *testing.T
	ctx context.Context
	s   *braid.Store
}

func (w *transcript) line(format string, args ...any) { fmt.Fprintf(&w.Builder, format+"\n", args...) }

func all[T any](w *transcript, seq iter.Seq2[T, error]) (items []T) {
	w.t.Helper()
	for item, err := range seq {
		check(w.t, err)
		items = append(items, item)
	}
	return items
}

func bytesText(b []byte) string {
	if b == nil {
		return "null"
	}
	return fmt.Sprintf("%q", b)
}

func timeText(t time.Time) string { return t.Format(time.RFC3339Nano) }

func messageText(m braid.Message) string {
	text := fmt.Sprintf("key=%s body=%s tag=%q lookup=%q time=%s", bytesText(m.Key), bytesText(m.Body), m.Tag, m.LookupKeys, timeText(m.Time))
	if !m.ExpiresAt.IsZero() {
		text += " expires=" + timeText(m.ExpiresAt)
	}
	for _, h := range m.Headers {
		text += fmt.Sprintf(" header:%s=%s", h.Key, bytesText(h.Value))
	}
	return text
}

func placesOf(records []braid.Record) (places []string) {
	for _, r := range records {
		places = append(places, fmt.Sprintf("%s#%d", r.Queue, r.Offset))
	}
	return places
}

// queries asks all that changes nothing. token is one that the fixture's writer was given.
func queries(t *testing.T, s *braid.Store, token braid.Token) string {
	w := &transcript{t: t, ctx: t.Context(), s: s}
	w.settings("")
	for _, topic := range all(w, s.Topics(w.ctx)) {
		w.line("topic %q", topic)
		w.settings(topic)
		var records []braid.Record
		for _, info := range all(w, s.Queues(w.ctx, topic)) {
			records = append(records, w.queue(info)...)
		}
		w.keys(topic, records)
	}
	for _, c := range all(w, s.Cursors(w.ctx, "", "")) {
		w.line("cursor %q on %q %q: offset=%d lag=%d committed=%s attempts=%d error=%q retry=%s",
			c.Group, c.Topic, c.Queue, c.Offset, c.Lag, timeText(c.CommittedAt), c.Attempts, c.LastError, timeText(c.RetryAt))
	}
	for _, m := range all(w, s.Scheduled(w.ctx, "")) {
		w.line("scheduled %s for %q %q at %s: %s", m.ID, m.Topic, m.Queue, timeText(m.DeliverAt), messageText(m.Message))
	}
	for _, tx := range all(w, s.Transactions(w.ctx, "")) {
		if strings.HasPrefix(tx.Name, "overdue") { // which a writer may end, and a reader not
			continue
		}
		w.line("transaction %q: messages=%d prepared=%s deadline=%s", tx.Name, tx.Messages, timeText(tx.PreparedAt), timeText(tx.Deadline))
	}
	for _, c := range all(w, s.TopicPrefix("").Follow(w.ctx, token, braid.Limit(changesAfterToken))) {
		w.line("after the token: %q %q #%d", c.Topic, c.Queue, c.Offset)
	}
	return w.String()
}

func (w *transcript) settings(topic string) {
	settings, err := w.s.Settings(w.ctx, topic)
	check(w.t, err)
	for _, s := range settings {
		if s.Source == braid.SourceTopic || s.Source == braid.SourceStore && topic == "" {
			w.line("  setting %s=%s", s.Name, s.Value)
		}
	}
}

func (w *transcript) queue(info braid.QueueInfo) []braid.Record {
	w.line("  queue %q: first=%d next=%d messages=%d", info.Queue, info.First, info.Next, info.Messages)
	q := w.s.Queue(info.Topic, info.Queue)
	records := all(w, q.Read(w.ctx, braid.Start))
	for _, r := range records {
		found, err := w.s.Get(w.ctx, r.ID())
		check(w.t, err)
		seek, _, err := q.OffsetAt(w.ctx, r.Time)
		check(w.t, err)
		w.line("    #%d %s stored=%s", r.Offset, messageText(r.Message), timeText(r.StoredAt))
		w.line("      %s finds #%d; its time finds #%d; its tag finds %s",
			r.ID(), found.Offset, seek, placesOf(all(w, q.Read(w.ctx, braid.Start, braid.WithTag(r.Tag)))))
	}
	return records
}

func (w *transcript) keys(topic string, records []braid.Record) {
	var keys []string
	for _, r := range records {
		for _, key := range append(slices.Clone(r.LookupKeys), r.Key) {
			if key != nil {
				keys = append(keys, string(key))
			}
		}
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		latest, err := w.s.Latest(w.ctx, topic, []byte(key))
		check(w.t, err)
		value := "none"
		if latest[0] != nil {
			value = bytesText(latest[0].Body)
		}
		w.line("  key %q finds %s; latest %.20s", key, placesOf(all(w, w.s.Lookup(w.ctx, topic, []byte(key)))), value)
	}
}

// inbox asks what only the fixtures from format 2 on can answer.
func inbox(t *testing.T, s *braid.Store, f format) string {
	w := &transcript{t: t, ctx: t.Context(), s: s}
	in := s.Topic("rooms").Inbox("bob")
	for _, c := range all(w, in.List(w.ctx)) {
		w.line("conversation %q: cursor=%d unread=%d last=%s", c.Queue, c.Cursor, c.Unread, bytesText(c.Last.Body))
	}
	changes, err := in.Changes(w.ctx, braid.Token(strings.TrimSpace(f.readText(t, "inbox-token.txt"))), 100)
	check(t, err)
	var lines []string
	for _, c := range changes.List {
		lines = append(lines, fmt.Sprintf("change %s in %q: offset=%d deleted=%v", c.Kind, c.Queue, c.Offset, c.Deleted))
	}
	for _, line := range slices.Sorted(slices.Values(lines)) { // Cleaning may bring a deletion forward.
		w.line("%s", line)
	}
	released, err := s.Get(w.ctx, braid.ID(strings.TrimSpace(f.readText(t, "scheduled-id.txt"))))
	check(t, err)
	w.line("the scheduled ID finds #%d", released.Offset)
	w.line("the keys are at %s", placesOf(all(w, s.Queue("state", "0").Keys(w.ctx))))
	for _, queue := range []string{"erased", "imported", "reserved"} {
		info, err := s.Queue("gaps", queue).Info(w.ctx)
		check(t, err)
		w.line("queue %q: next=%d reserved=%d", queue, info.Next, info.Reserved)
	}
	return w.String()
}

// writes asks what only a write can tell: what the store remembers of keys, transactions and deleted queues.
func writes(t *testing.T, s *braid.Store) string {
	w := &transcript{t: t, ctx: t.Context(), s: s}
	tell := func(what string, receipts []braid.Receipt, err error) {
		if errors.Is(err, braid.ErrConflict) {
			w.line("%s: conflict", what)
			return
		}
		check(t, err)
		for _, r := range receipts {
			w.line("%s: %q %q #%d duplicate=%t", what, r.Topic, r.Queue, r.Offset, r.Duplicate)
		}
	}
	write := func(topic, queue, batchKey string, options ...braid.AppendOption) ([]braid.Receipt, error) {
		var b braid.Batch
		check(t, errors.Join(b.Append(topic, queue, plain("again"), options...), b.SetDedupeKey(batchKey)))
		return s.Write(w.ctx, &b)
	}
	receipts, err := write("chat", "alice:bob", "", braid.DedupeKey("once"))
	tell("a message's dedupe key", receipts, err)
	receipts, err = write("chat", "alice:bob", "batch once")
	tell("a batch's dedupe key", receipts, err)
	for _, queue := range []string{"dropped", "skipped", "trimmed"} {
		receipts, err = write("gaps", queue, "")
		tell("the next offset", receipts, err)
	}
	for _, name := range []string{"committed", "aborted", "open", "late", "overdue", "overdue, and asks"} {
		receipts, err = s.Commit(w.ctx, name)
		tell("a commit of "+name, receipts, err)
	}
	for _, m := range all(w, s.Scheduled(w.ctx, "")) {
		check(t, s.CancelScheduled(w.ctx, m.ID))
		w.line("cancelled: %s", m.Body)
	}
	return w.String()
}
