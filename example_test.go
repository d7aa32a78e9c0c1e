package braid_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/braidlog/braid"
)

// exampleStore opens a store in a temporary directory, and returns how to be rid of it.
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
		if _, err := q.Append(context.Background(), m); err != nil {
			log.Fatal(err)
		}
	}
}

func ExampleQueue_Append() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()

	receipt, err := s.Queue("chat", "alice:bob").Append(ctx, braid.Message{Body: []byte("Lunch?")})
	if err != nil {
		panic(err)
	}
	r, err := s.Get(ctx, receipt.ID())
	if err != nil {
		panic(err)
	}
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
		if err != nil {
			panic(err)
		}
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
		if err != nil {
			panic(err)
		}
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
	if err != nil {
		panic(err)
	}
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
		if err != nil {
			panic(err)
		}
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
	if err != nil {
		panic(err)
	}
	fmt.Println(string(latest[0].Body), latest[1] == nil)
	// Output: dark true
}

// The last message of each key survives, at the offset that it has always had.
func ExampleStore_Compact() {
	s, remove := exampleStore()
	defer remove()
	ctx := context.Background()
	if err := s.Configure(ctx, "preferences", map[string]string{"cleanup.policy": "compact"}); err != nil {
		panic(err)
	}
	q := s.Queue("preferences", "alice")
	mustAppend(q,
		braid.Message{Key: []byte("theme"), Body: []byte("light")},
		braid.Message{Key: []byte("font"), Body: []byte("serif")},
		braid.Message{Key: []byte("theme"), Body: []byte("dark")},
	)

	if err := s.Compact(ctx, "preferences"); err != nil {
		panic(err)
	}
	for r, err := range q.Read(ctx, braid.Start) {
		if err != nil {
			panic(err)
		}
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
	if err != nil {
		panic(err)
	}
	if err := s.Erase(ctx); err != nil {
		panic(err)
	}
	fmt.Println(deleted, "messages erased")
	// Output: 2 messages erased
}

func text(body string) braid.Message { return braid.Message{Body: []byte(body)} }

func keyed(key, body string) braid.Message {
	return braid.Message{Key: []byte(key), Body: []byte(body)}
}

// minute returns a time so many minutes past a noon.
func minute(n int) time.Time { return time.Date(2026, 8, 1, 12, n, 0, 0, time.UTC) }
