package braid_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid"
)

// try stands for a program's handling of errors.
func try(err error) {
	if err != nil {
		panic(err)
	}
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
	mustAppend(s.Queue("chat", "lobby"), text("Hello"), text("Lunch?"), braid.Message{Body: []byte("@bob?"), Tag: "mention"})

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
		Body: []byte("order-7"), Headers: []braid.Header{{Key: "trace"}, {Key: "dead-letter.error", Value: []byte("no such account")}},
	})

	dead := s.Queue("billing.dead-letters", "eu")
	for r, err := range dead.Read(ctx, braid.Start) {
		try(err)
		r.Headers = slices.DeleteFunc(r.Headers, func(h braid.Header) bool { return strings.HasPrefix(h.Key, "dead-letter.") })
		_, err = s.Queue("orders", r.Queue).Append(ctx, r.Message, braid.DedupeKey(string(r.ID()))) // once, even after a crash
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
