package braid_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/braidlog/braid"
)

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
		fmt.Printf("push %s in %s\n", c.Kind, c.Queue) // with c.Token(), from which the device reconnects
	}
	// Output: push message in lobby
}

func ExampleInbox_Lookup() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	try(s.Queue("chat", "lobby").Cursor("bob").Advance(ctx, braid.End))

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

	try(s.Configure(ctx, "chat", map[string]string{"queue.idle.ms": "31536000000"})) // A year of silence ends a room.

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
	sent, err := room.Append(ctx, braid.Message{Key: key, Body: []byte("Lnuch?")}, braid.ExpectAbsent())
	try(err)
	edited, err := room.Append(ctx, braid.Message{Key: key, Body: []byte("Lunch?")}, braid.ExpectLatest(sent.Offset))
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
		{Key: []byte("carol")}, // no body: she has no value any more
	} {
		_, err := users.Append(ctx, m)
		try(err)
	}
	var last []byte // of the page before
	for r, err := range users.Keys(ctx, braid.AfterKey(last), braid.Limit(50)) {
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
