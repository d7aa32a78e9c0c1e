// All of the package's examples are in this one file, with their helpers. The documentation shows an example as a
// whole program only if its own file declares everything that it uses.

package braid_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid"
)

func Example() {
	dir, remove := exampleDirectory()
	defer remove()
	ctx := context.Background()

	s, err := braid.Open(dir, braid.Options{})
	try(err)
	q := s.Queue("chat", "alice:bob")
	for _, body := range []string{"Lunch?", "Yes, where?", "The noodle place."} {
		_, err := q.Append(ctx, braid.Message{Body: []byte(body)}) // returns once it is on disk
		try(err)
	}
	page, err := q.Before(ctx, braid.End, 2)
	try(err)
	for _, r := range page {
		fmt.Printf("#%d %s\n", r.Offset, r.Body)
	}
	try(s.Close())
	// Output:
	// #1 Yes, where?
	// #2 The noodle place.
}

// One writer has a store at a time, and any number of readers beside it, in any process.
func ExampleOpen() {
	dir, remove := exampleDirectory()
	defer remove()

	writer, err := braid.Open(dir, braid.Options{})
	try(err)
	_, err = braid.Open(dir, braid.Options{})
	fmt.Println("a second writer is locked out:", errors.Is(err, braid.ErrLocked))

	reader, err := braid.Open(dir, braid.Options{ReadOnly: true})
	try(err)
	mustAppend(writer.Queue("chat", "lobby"), text("Hello"))
	info, err := reader.Queue("chat", "lobby").Info(context.Background())
	try(err)
	fmt.Println("the reader counts", info.Messages)
	try(errors.Join(reader.Close(), writer.Close()))
	// Output:
	// a second writer is locked out: true
	// the reader counts 1
}

func ExampleQueue_Read() {
	s, remove := exampleStore()
	defer remove()
	q := s.Queue("builds", "17")
	mustAppend(q, text("fetched"), braid.Message{Tag: "warning", Body: []byte("unused variable")}, text("linked"))

	for r, err := range q.Read(context.Background(), braid.Start, braid.WithoutTag("warning")) {
		try(err)
		fmt.Printf("#%d %s\n", r.Offset, r.Body)
	}
	// Output:
	// #0 fetched
	// #2 linked
}

func ExampleStore_Configure() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	try(s.Configure(ctx, "events", map[string]string{"retention.hours": "24", "compression.type": "zstd"}))
	settings, err := s.Settings(ctx, "events")
	try(err)
	for _, setting := range settings {
		if setting.Source != braid.SourceDefault {
			fmt.Println(setting.Name, "=", setting.Value)
		}
	}
	// Output:
	// compression.type = zstd
	// retention.ms = 86400000
}

// A deleted message leaves a gap: the others keep their offsets.
func ExampleQueue_DeleteAt() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	q := s.Queue("chat", "alice:bob")
	mustAppend(q, text("Lunch?"), text("Wrong window"), text("At one?"))

	_, err := q.DeleteAt(ctx, 1)
	try(err)
	for r, err := range q.Read(ctx, braid.Start) {
		try(err)
		fmt.Printf("#%d %s\n", r.Offset, r.Body)
	}
	// Output:
	// #0 Lunch?
	// #2 At one?
}

// The store stays open, and takes writes meanwhile.
func ExampleBackup() {
	dir, remove := exampleDirectory()
	defer remove()
	ctx := context.Background()
	live, backup, restored := filepath.Join(dir, "live"), filepath.Join(dir, "backup"), filepath.Join(dir, "restored")
	s, err := braid.Open(live, braid.Options{})
	try(err)
	mustAppend(s.Queue("chat", "lobby"), text("Hello"), text("Goodbye"))

	_, err = braid.Backup(ctx, live, backup, braid.Options{})
	try(err)
	_, err = braid.Restore(ctx, backup, restored, time.Time{}, braid.Options{})
	try(err)
	report, err := braid.Verify(ctx, restored, braid.Options{})
	try(err)
	fmt.Println(report.Messages, "messages, and", len(report.Damage), "damaged places")
	try(s.Close())
	// Output: 2 messages, and 0 damaged places
}

func ExampleQueue_Append() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	receipt, err := s.Queue("chat", "alice:bob").Append(ctx, braid.Message{Body: []byte("Lunch?")})
	try(err)
	r, err := s.Get(ctx, receipt.ID())
	try(err)
	fmt.Printf("%s #%d %s\n", r.Queue, r.Offset, r.Body)
	// Output: alice:bob #0 Lunch?
}

// A page's first offset asks for the page before it.
func ExampleQueue_Before() {
	s, remove := exampleStore()
	defer remove()
	q := s.Queue("chat", "alice:bob")
	for _, word := range []string{"one", "two", "three", "four", "five"} {
		mustAppend(q, braid.Message{Body: []byte(word)})
	}

	for offset := braid.End; ; {
		page, err := q.Before(context.Background(), offset, 2)
		try(err)
		if len(page) == 0 {
			break
		}
		fmt.Printf("%s to %s\n", page[0].Body, page[len(page)-1].Body)
		offset = page[0].Offset
	}
	// Output:
	// four to five
	// two to three
	// one to one
}

func ExampleQueue_Follow() {
	s, remove := exampleStore()
	defer remove()
	q := s.Queue("jobs", "build-17")
	mustAppend(q, braid.Message{Body: []byte("queued")})

	for r, err := range q.Follow(context.Background(), braid.Start) {
		try(err)
		fmt.Printf("#%d %s\n", r.Offset, r.Body)
		if r.Offset == 0 {
			go mustAppend(q, braid.Message{Body: []byte("running")}, braid.Message{Body: []byte("passed"), Tag: "final"})
		}
		if r.Tag == "final" {
			break
		}
	}
	// Output:
	// #0 queued
	// #1 running
	// #2 passed
}

func ExampleQueue_OffsetAt() {
	s, remove := exampleStore()
	defer remove()
	q := s.Queue("sensors", "boiler")
	for _, second := range []int64{100, 999, 200} {
		mustAppend(q, braid.Message{Time: time.Unix(second, 0), Body: []byte("71 °C")})
	}

	fmt.Println(q.OffsetAt(context.Background(), time.Unix(200, 0)))
	// Output: 1 true <nil>
}

// Both messages are stored, or neither is.
func ExampleStore_Write() {
	s, remove := exampleStore()
	defer remove()

	var b braid.Batch
	// Write returns any error of Append again, so one check is enough.
	_ = b.Append("ledger", "alice", braid.Message{Body: []byte("-10")})
	_ = b.Append("ledger", "bob", braid.Message{Body: []byte("+10")})
	receipts, err := s.Write(context.Background(), &b)
	try(err)
	for _, r := range receipts {
		fmt.Println(r.Queue, r.Offset)
	}
	// Output:
	// alice 0
	// bob 0
}

func ExampleStore_Lookup() {
	s, remove := exampleStore()
	defer remove()
	order := []byte("order-7")
	mustAppend(s.Queue("shop", "payments"), braid.Message{LookupKeys: [][]byte{order}, Body: []byte("paid")})
	mustAppend(s.Queue("shop", "parcels"), braid.Message{LookupKeys: [][]byte{order}, Body: []byte("sent")})

	for r, err := range s.Lookup(context.Background(), "shop", order, braid.Limit(10)) {
		try(err)
		fmt.Printf("%s: %s\n", r.Queue, r.Body)
	}
	// Output:
	// parcels: sent
	// payments: paid
}

func ExampleQueue_Latest() {
	s, remove := exampleStore()
	defer remove()
	q := s.Queue("preferences", "alice")
	theme, font := []byte("theme"), []byte("font")
	mustAppend(q,
		braid.Message{Key: theme, Body: []byte("light")},
		braid.Message{Key: font, Body: []byte("serif")},
		braid.Message{Key: theme, Body: []byte("dark")},
		braid.Message{Key: font}, // a tombstone
	)

	latest, err := q.Latest(context.Background(), theme, font)
	try(err)
	fmt.Println(string(latest[0].Body), latest[1] == nil)
	// Output: dark true
}

// The last message of each key survives, at the offset that it has always had.
func ExampleStore_Compact() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	try(s.Configure(ctx, "preferences", map[string]string{"cleanup.policy": "compact"}))
	q := s.Queue("preferences", "alice")
	mustAppend(q,
		braid.Message{Key: []byte("theme"), Body: []byte("light")},
		braid.Message{Key: []byte("font"), Body: []byte("serif")},
		braid.Message{Key: []byte("theme"), Body: []byte("dark")},
	)

	try(s.Compact(ctx, "preferences"))
	for r, err := range q.Read(ctx, braid.Start) {
		try(err)
		fmt.Printf("#%d %s=%s\n", r.Offset, r.Key, r.Body)
	}
	// Output:
	// #1 font=serif
	// #2 theme=dark
}

// A deletion hides one user's messages at once, and Erase then removes them from the files.
func ExampleStore_Erase() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	alice, bob := []byte("alice"), []byte("bob")
	mustAppend(s.Queue("chat", "alice:bob"),
		braid.Message{LookupKeys: [][]byte{alice}, Body: []byte("Lunch?")},
		braid.Message{LookupKeys: [][]byte{bob}, Body: []byte("At noon.")},
	)
	mustAppend(s.Queue("chat", "alice:carol"), braid.Message{LookupKeys: [][]byte{alice}, Body: []byte("Join us?")})

	deleted, err := s.DeleteLookupKey(ctx, "chat", alice)
	try(err)
	try(s.Erase(ctx))
	fmt.Println(deleted, "messages erased")
	// Output: 2 messages erased
}

func ExampleInbox_List() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	for _, room := range []string{"lobby", "alice:bob"} {
		try(s.Queue("chat", room).Cursor("bob").Advance(ctx, braid.End)) // he joins
	}
	var b braid.Batch // The tag is the sender.
	try(b.Append("chat", "lobby", braid.Message{Tag: "carol", Body: []byte("Hello")}))
	try(b.Append("chat", "alice:bob", braid.Message{Tag: "alice", Body: []byte("Lunch?")}))
	try(b.Append("chat", "alice:bob", braid.Message{Tag: "bob", Body: []byte("Yes")}))
	_, err := s.Write(ctx, &b)
	try(err)

	inbox := s.Topic("chat").Inbox("bob")
	try(inbox.MarkRead(ctx, "lobby", braid.End))
	for c, err := range inbox.List(ctx, braid.Unread(braid.WithoutTag("bob")), braid.Limit(20)) {
		try(err)
		fmt.Printf("%s: %s (%d unread)\n", c.Queue, c.Last.Body, c.Unread)
	}
	// Output:
	// alice:bob: Yes (1 unread)
	// lobby: Hello (0 unread)
}

func ExampleInbox_Changes() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	lobby := s.Queue("chat", "lobby")

	inbox := s.Topic("chat").Inbox("bob")
	token, err := s.Token(ctx) // A new device takes a token, and then the list.
	try(err)

	try(lobby.Cursor("bob").Advance(ctx, braid.End))
	_, err = lobby.Append(ctx, braid.Message{Body: []byte("Hello")})
	try(err)
	try(inbox.MarkRead(ctx, "lobby", braid.End)) // on his other device

	for caughtUp := false; !caughtUp; {
		changes, err := inbox.Changes(ctx, token, 500)
		try(err)
		for _, c := range changes.List {
			fmt.Printf("%s %s %d %q\n", c.Kind, c.Queue, c.Offset, c.Body)
		}
		token, caughtUp = changes.Next, changes.CaughtUp
	}
	// Output:
	// joined lobby 0 ""
	// message lobby 0 "Hello"
	// cursor lobby 1 ""
}

func ExampleInbox_Follow() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	try(s.Queue("chat", "lobby").Cursor("bob").Advance(ctx, braid.End))
	token, err := s.Token(ctx)
	try(err)
	mustAppend(s.Queue("chat", "lobby"), text("Hello"))

	for c, err := range s.Topic("chat").Inbox("bob").Follow(ctx, token, braid.Limit(1)) {
		try(err)
		fmt.Printf("push %s in %s\n", c.Kind, c.Queue) // Send c.Token() too, for reconnecting.
	}
	// Output: push message in lobby
}

func ExampleInbox_Lookup() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	try(s.Queue("chat", "lobby").Cursor("bob").Advance(ctx, braid.End)) // Bob joins.
	words := func(text string) (keys [][]byte) {
		for word := range strings.FieldsSeq(strings.ToLower(text)) {
			keys = append(keys, []byte("word:"+word))
		}
		return keys
	}
	for _, text := range []string{"Lunch at noon", "No lunch today", "Noon it is"} {
		_, err := s.Queue("chat", "lobby").Append(ctx, braid.Message{Body: []byte(text), LookupKeys: words(text)})
		try(err)
	}
	for r, err := range s.Topic("chat").Inbox("bob").Lookup(ctx, words("noon lunch"), braid.LatestOnly()) {
		try(err)
		fmt.Printf("%s: %s\n", r.Queue, r.Body)
	}
	// Output: lobby: Lunch at noon
}

func ExampleMessage_expiry() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	q, expires := s.Queue("chat", "alice:bob"), time.Now().Add(10*time.Millisecond)
	receipt, err := q.Append(ctx, braid.Message{Body: []byte("The code is 1234"), ExpiresAt: expires})
	try(err)
	time.Sleep(time.Until(expires))
	_, err = s.Get(ctx, receipt.ID())
	fmt.Println("gone:", errors.Is(err, braid.ErrNotFound))
	// Output: gone: true
}

func ExampleExpectLatest() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	room, key := s.Queue("chat", "lobby"), []byte("m-17")
	m := braid.Message{Key: key, LookupKeys: [][]byte{[]byte("user:bob")}, Body: []byte("Lnuch?")}
	sent, err := room.Append(ctx, m, braid.ExpectAbsent())
	try(err)
	m.Body = []byte("Lunch?")
	edited, err := room.Append(ctx, m, braid.ExpectLatest(sent.Offset))
	try(err)
	page, err := room.Before(ctx, braid.End, 50, braid.LatestOnly())
	try(err)
	fmt.Printf("%d message: %s\n", len(page), page[0].Body)

	_, err = room.DeleteKey(ctx, key) // by a moderator
	try(err)
	_, err = room.Append(ctx, braid.Message{Key: key, Body: []byte("Dinner?")}, braid.ExpectLatest(edited.Offset))
	fmt.Println("the edit is too late:", errors.Is(err, braid.ErrConflict))
	// Output:
	// 1 message: Lunch?
	// the edit is too late: true
}

func ExampleBatch_DeleteKey() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	mustAppend(s.Queue("chat", "lobby"), keyed("m-17", "Buy now!"))

	var b braid.Batch
	try(b.DeleteKey("chat", "lobby", []byte("m-17")))
	try(b.DeleteCursor(s.Queue("chat", "lobby").Cursor("mallory")))
	try(b.Append("chat", "lobby", braid.Message{Tag: "notice", Body: []byte("mallory was removed")}))
	_, err := s.Write(ctx, &b)
	try(err)

	for r, err := range s.Queue("chat", "lobby").Read(ctx, braid.Start) {
		try(err)
		fmt.Printf("#%d %s\n", r.Offset, r.Body)
	}
	// Output: #1 mallory was removed
}

func ExampleQueue_Keys() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	try(s.Configure(ctx, "users", map[string]string{"cleanup.policy": "compact"}))
	users := s.Queue("users", "all")
	for _, m := range []braid.Message{
		{Key: []byte("bob"), Body: []byte("Bob")},
		{Key: []byte("alice"), Body: []byte("Alice")},
		{Key: []byte("carol"), Body: []byte("Carol")},
		{Key: []byte("bob"), Body: []byte("Robert")},
		{Key: []byte("carol")}, // A nil body removes the key.
	} {
		_, err := users.Append(ctx, m)
		try(err)
	}
	for r, err := range users.Keys(ctx, braid.Limit(50)) {
		try(err)
		fmt.Printf("%s: %s\n", r.Key, r.Body)
	}
	// Output:
	// alice: Alice
	// bob: Robert
}

func ExampleQueue_Keys_reactions() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	try(s.Configure(ctx, "reactions", map[string]string{"cleanup.policy": "compact"}))
	reactions := s.Queue("reactions", "lobby")
	for _, key := range []string{"m-17/👍/bob", "m-17/🎉/alice", "m-18/👍/bob", "m-17/👍/bob"} {
		_, err := reactions.Append(ctx, braid.Message{Key: []byte(key), Body: []byte{}})
		try(err)
	}
	for r, err := range reactions.Keys(ctx, braid.Prefix("m-17/")) {
		try(err)
		fmt.Printf("%s\n", r.Key)
	}
	// Output:
	// m-17/🎉/alice
	// m-17/👍/bob
}

func ExampleQueue_Lookup_threads() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	room, thread := s.Queue("chat", "lobby"), []byte("thread:m-17")
	for _, m := range []braid.Message{
		{Key: []byte("m-17"), Body: []byte("Lunch?")},
		{Tag: "reply", LookupKeys: [][]byte{thread}, Body: []byte("Yes")},
		{Tag: "reply", LookupKeys: [][]byte{thread}, Body: []byte("At noon")},
	} {
		_, err := room.Append(ctx, m)
		try(err)
	}
	page, err := room.Before(ctx, braid.End, 50, braid.WithoutTag("reply"))
	try(err)
	fmt.Printf("%d in the room: %s\n", len(page), page[0].Body)
	for r, err := range room.Lookup(ctx, thread, braid.Limit(50)) { // newest first
		try(err)
		fmt.Printf("reply: %s\n", r.Body)
	}
	// Output:
	// 1 in the room: Lunch?
	// reply: At noon
	// reply: Yes
}

func ExampleScope_DeleteLookupKey() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	ofBob := braid.Message{Key: []byte("k"), LookupKeys: [][]byte{[]byte("user:bob")}, Body: []byte("x")}
	mustAppend(s.Queue("app.chat", "lobby"), ofBob, text("by another"))
	mustAppend(s.Queue("app.users", "all"), ofBob)
	try(s.Queue("app.chat", "lobby").Cursor("bob").Advance(ctx, braid.End))

	var left braid.Batch // First he leaves all conversations, so that he can send no more.
	for c, err := range s.Cursors(ctx, "bob", "") {
		try(err)
		try(left.DeleteCursor(s.Queue(c.Topic, c.Queue).Cursor("bob")))
	}
	_, err := s.Write(ctx, &left)
	try(err)
	deleted, err := s.TopicPrefix("app.").DeleteLookupKey(ctx, []byte("user:bob"))
	try(err)
	try(s.Erase(ctx))
	fmt.Println(deleted, "messages are off the disk")
	// Output: 2 messages are off the disk
}

func ExampleQueue_ReadBefore() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	mustAppend(s.Queue("chat", "lobby"), text("Hello"), text("Lunch?"), text("Yes"))

	room := s.Queue("chat", "lobby")
	var page braid.Page // one for each connection, or from a sync.Pool
	for before := braid.End; ; before = page.Records[0].Offset {
		try(room.ReadBefore(ctx, &page, before, 2))
		if len(page.Records) == 0 {
			break
		}
		fmt.Printf("from offset %d: %s\n", page.Records[0].Offset, page.Records[0].Body)
	}
	// Output:
	// from offset 1: Lunch?
	// from offset 0: Hello
}

func ExampleCursor_Advance() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	mustAppend(s.Queue("chat", "lobby"), text("Hello"), text("Lunch?"))
	mustAppend(s.Queue("chat", "lobby"), braid.Message{Body: []byte("@bob?"), Tag: "mention"})

	room := s.Queue("chat", "lobby")
	try(room.Cursor("alice").Commit(ctx, braid.End))
	try(room.Cursor("bob").Advance(ctx, 2)) // his phone has shown offsets 0 and 1
	try(room.Cursor("bob").Advance(ctx, 1)) // his laptop is behind, and changes nothing

	for c, err := range s.Cursors(ctx, "bob", "chat") {
		try(err)
		mentions, err := s.Queue(c.Topic, c.Queue).Count(ctx, c.Offset, braid.WithTag("mention"), braid.Limit(100))
		try(err)
		fmt.Printf("%s: %d unread, %d for you\n", c.Queue, c.Lag, mentions)
	}
	for c, err := range room.Cursors(ctx) { // seen by
		try(err)
		fmt.Println(c.Group, "has seen", c.Offset)
	}
	// Output:
	// lobby: 1 unread, 1 for you
	// alice has seen 3
	// bob has seen 2
}

func ExampleCursor_Follow() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	mustAppend(s.Queue("mail", "outbox"), text("one"), text("two"), text("three"), text("four"))

	cursor := s.Queue("mail", "outbox").Cursor("sender")
	for run := range 2 {
		for r, err := range cursor.Follow(ctx, braid.Limit(2)) {
			try(err)
			fmt.Printf("run %d: %s\n", run, r.Body)
		}
	}
	// Output:
	// run 0: one
	// run 0: two
	// run 1: three
	// run 1: four
}

func ExampleBatch_CommitCursor() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	mustAppend(s.Queue("orders", "eu"), text("order-1"), text("order-2"))

	orders := s.Queue("orders", "eu")
	cursor := orders.Cursor("billing")
	at, err := cursor.Info(ctx)
	try(err)
	var b braid.Batch
	for r, err := range orders.Read(ctx, at.Offset, braid.Limit(100)) {
		try(err)
		try(b.Append("invoices", "eu", braid.Message{Body: fmt.Appendf(nil, "invoice for %s", r.Body)}))
		at.Offset = r.Offset + 1
	}
	try(b.CommitCursor(cursor, at.Offset))
	receipts, err := s.Write(ctx, &b)
	try(err)
	fmt.Println(len(receipts), "invoices, and the cursor is at", at.Offset)
	// Output: 2 invoices, and the cursor is at 2
}

func ExampleScope_Consume() {
	s, remove := exampleStore()
	defer remove()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	mustAppend(s.Queue("orders", "eu"), text("flaky"), text("broken"), text("last"))

	opts := braid.GroupOptions{Workers: 4, Backoff: time.Millisecond}
	err := s.Topic("orders").Consume(ctx, "billing", opts, func(_ context.Context, d *braid.Delivery) error {
		fmt.Printf("%s, attempt %d\n", d.Body, d.Attempt)
		switch order := string(d.Body); {
		case order == "flaky" && d.Attempt == 1:
			return errors.New("the bank is busy")
		case order == "broken":
			return fmt.Errorf("no such account: %w", braid.ErrPermanent)
		case order == "last":
			stop()
		}
		return d.Output.Append("invoices", d.Queue, braid.Message{Body: d.Body}) // exactly once
	})
	fmt.Println(err)

	for r, err := range s.Queue("billing.dead-letters", "eu").Read(context.Background(), braid.Start) {
		try(err)
		why := slices.IndexFunc(r.Headers, func(h braid.Header) bool { return h.Key == "dead-letter.error" })
		fmt.Printf("dead letter %s: %s\n", r.Body, r.Headers[why].Value)
	}
	// Output:
	// flaky, attempt 1
	// flaky, attempt 2
	// broken, attempt 1
	// last, attempt 1
	// context canceled
	// dead letter broken: no such account: permanent failure
}

// Dead letters go back to where they came from.
func ExampleScope_Consume_again() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	mustAppend(s.Queue("billing.dead-letters", "eu"), braid.Message{
		Body:    []byte("order-7"),
		Headers: []braid.Header{{Key: "trace"}, {Key: "dead-letter.error", Value: []byte("no such account")}},
	})

	dead := s.Queue("billing.dead-letters", "eu")
	for r, err := range dead.Read(ctx, braid.Start) {
		try(err)
		r.Headers = slices.DeleteFunc(r.Headers, func(h braid.Header) bool {
			return strings.HasPrefix(h.Key, "dead-letter.")
		})
		// The dedupe key sends it back only once, even after a crash.
		_, err = s.Queue("orders", r.Queue).Append(ctx, r.Message, braid.DedupeKey(string(r.ID())))
		try(err)
		_, err = dead.DeleteAt(ctx, r.Offset)
		try(err)
	}

	for r, err := range s.Queue("orders", "eu").Read(ctx, braid.Start) {
		try(err)
		fmt.Printf("%s, with %d header\n", r.Body, len(r.Headers))
	}
	// Output: order-7, with 1 header
}

func ExampleScope_Follow() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	mustAppend(s.Queue("chat", "lobby"), text("Hello"))
	mustAppend(s.Queue("chat", "alice:bob"), text("Lunch?"))

	var token braid.Token // keep it with whatever is built from the feed
	index := func(limit int) {
		for c, err := range s.Topic("chat").Follow(ctx, token, braid.WithDeletions(), braid.Limit(limit)) {
			try(err)
			if c.Deleted != nil {
				fmt.Println("remove", c.Queue, c.Deleted)
			} else {
				fmt.Printf("add %s #%d %s\n", c.Queue, c.Offset, c.Body)
			}
			token = c.Token()
		}
	}
	index(2)
	try(s.Queue("chat", "lobby").Delete(ctx))
	index(1)
	// Output:
	// add lobby #0 Hello
	// add alice:bob #0 Lunch?
	// remove lobby [{0 0}]
}

func ExampleScope_Lookup() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	for _, topic := range []string{"tenant.acme", "internal", "tenant.initech"} {
		mustAppend(s.Queue(topic, "logins"), keyed("alice", "signed in"))
	}

	for r, err := range s.TopicPrefix("tenant.").Lookup(ctx, []byte("alice"), braid.Limit(50)) {
		try(err)
		fmt.Printf("%s: %s\n", r.Topic, r.Body)
	}
	// Output:
	// tenant.initech: signed in
	// tenant.acme: signed in
}

func ExampleStore_Queues() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	for i, queue := range []string{"alice:dave", "bob:carol", "alice:bob", "alice:carol"} {
		mustAppend(s.Queue("chat", queue), braid.Message{Body: []byte("Hi"), Time: minute(i)})
	}

	last := ""
	for page := range 2 {
		for q, err := range s.Queues(ctx, "chat", braid.Prefix("alice:"), braid.AfterName(last), braid.Limit(2)) {
			try(err)
			fmt.Println("page", page, q.Queue, q.Messages, q.LastTime.Format(time.Kitchen))
			last = q.Queue
		}
	}
	// Output:
	// page 0 alice:bob 1 12:02PM
	// page 0 alice:carol 1 12:03PM
	// page 1 alice:dave 1 12:00PM
}

func ExampleDedupeKey() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	q, m := s.Queue("chat", "alice:bob"), braid.Message{Body: []byte("Lunch?")}
	for range 2 { // the client heard no answer, and sent it again
		receipt, err := q.Append(ctx, m, braid.DedupeKey("alice/17"))
		try(err)
		fmt.Println(receipt.Offset, receipt.Duplicate)
	}
	// Output:
	// 0 false
	// 0 true
}

func ExampleExpectNext() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	seat := s.Queue("seats", "12A")
	info, err := seat.Info(ctx)
	try(err)
	for _, name := range []string{"alice", "bob"} { // both have seen that it is free
		_, err := seat.Append(ctx, braid.Message{Body: []byte(name)}, braid.ExpectNext(info.Next))
		fmt.Println(name, "is too late:", errors.Is(err, braid.ErrConflict))
	}
	// Output:
	// alice is too late: false
	// bob is too late: true
}

func ExampleDeliverAt() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	q := s.Queue("reminders", "alice")
	later, err := q.Append(ctx, braid.Message{Body: []byte("Renew")}, braid.DeliverAt(time.Now().AddDate(1, 0, 0)))
	try(err)
	_, err = q.Append(ctx, braid.Message{Body: []byte("Tea")}, braid.DeliverAt(time.Now().Add(10*time.Millisecond)))
	try(err)

	for r, err := range q.Follow(ctx, braid.Start, braid.Limit(1)) {
		try(err)
		fmt.Printf("#%d %s\n", r.Offset, r.Body)
	}
	for m, err := range q.Scheduled(ctx) {
		try(err)
		fmt.Printf("waiting: %s\n", m.Body)
	}
	try(s.CancelScheduled(ctx, later.ID()))
	// Output:
	// #0 Tea
	// waiting: Renew
}

func ExampleStore_Prepare() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	saveOrder := func(string) error { return nil }

	var b braid.Batch
	try(b.Append("shipping", "eu", braid.Message{Body: []byte("ship order-7")}))
	try(b.Append("mail", "alice", braid.Message{Body: []byte("thank you")}))
	try(s.Prepare(ctx, "order-7", &b, time.Minute))

	if err := saveOrder("order-7"); err != nil { // in the program's own database
		try(s.Abort(ctx, "order-7"))
		return
	}
	receipts, err := s.Commit(ctx, "order-7")
	try(err)
	for _, r := range receipts {
		fmt.Println(r.Topic, r.Queue, r.Offset)
	}
	// Output:
	// shipping eu 0
	// mail alice 0
}

func ExampleOptions_resolveTransaction() {
	dir, err := os.MkdirTemp("", "braid-example")
	try(err)
	defer func() { try(os.RemoveAll(dir)) }()
	ctx := context.Background()
	orderExists := func(context.Context, string) (bool, error) { return true, nil }

	s, err := braid.Open(dir, braid.Options{
		ResolveTransaction: func(ctx context.Context, tx braid.Transaction) (commit bool, err error) {
			return orderExists(ctx, tx.Name) // in the program's own database
		},
	})
	try(err)
	defer func() { try(s.Close()) }()

	var b braid.Batch
	try(b.Append("shipping", "eu", braid.Message{Body: []byte("ship order-7")}))
	try(s.Prepare(ctx, "order-7", &b, time.Millisecond)) // and nobody ends it
	for r, err := range s.Queue("shipping", "eu").Follow(ctx, braid.Start, braid.Limit(1)) {
		try(err)
		fmt.Printf("%s\n", r.Body)
	}
	// Output: ship order-7
}

// try stands for a program's handling of errors.
func try(err error) {
	if err != nil {
		panic(err)
	}
}

// exampleDirectory returns a temporary directory, and a function that removes it.
func exampleDirectory() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "braid-example")
	try(err)
	return dir, func() { try(os.RemoveAll(dir)) }
}

// exampleStore opens a store in a temporary directory, and returns a function that closes and removes it.
func exampleStore() (s *braid.Store, remove func()) {
	dir, removeDirectory := exampleDirectory()
	s, err := braid.Open(dir, braid.Options{})
	try(err)
	return s, func() {
		try(s.Close())
		removeDirectory()
	}
}

// mustAppend stores messages, or ends the program.
func mustAppend(q *braid.Queue, messages ...braid.Message) {
	for _, m := range messages {
		_, err := q.Append(context.Background(), m)
		try(err)
	}
}

func text(body string) braid.Message { return braid.Message{Body: []byte(body)} }

func keyed(key, body string) braid.Message {
	return braid.Message{Key: []byte(key), Body: []byte(body)}
}

// minute returns a time so many minutes past a noon.
func minute(n int) time.Time { return time.Date(2026, 8, 1, 12, n, 0, 0, time.UTC) }
