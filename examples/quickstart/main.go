// Quickstart stores a conversation, reopens the store, and finds messages by page, time and key.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/braidlog/braid"
)

var (
	ctx  = context.Background()
	noon = time.Date(2026, 8, 1, 12, 0, 0, 0, time.UTC)
)

func main() {
	dir := must(os.MkdirTemp("", "braid-quickstart"))

	s := must(braid.Open(dir, braid.Options{}))
	for i, text := range []string{"Lunch?", "Yes, where?", "The noodle place.", "One o'clock?", "See you there."} {
		must(s.Queue("chat", "alice:bob").Append(ctx, braid.Message{ // returns once it is on disk
			Key:  fmt.Appendf(nil, "m-%d", i),
			Time: noon.Add(time.Duration(i) * time.Minute),
			Body: []byte(text),
		}))
	}
	check(s.Close())

	s = must(braid.Open(dir, braid.Options{}))
	q := s.Queue("chat", "alice:bob")

	page := must(q.Before(ctx, braid.End, 2))
	show("The newest page:", page...)
	show("The page before it:", must(q.Before(ctx, page[0].Offset, 2))...)

	offset, _, err := q.OffsetAt(ctx, noon.Add(90*time.Second))
	check(err)
	for r, err := range q.Read(ctx, offset, braid.Limit(1)) {
		show("The first at or after 12:01:30:", must(r, err))
	}
	for r, err := range s.Lookup(ctx, "chat", []byte("m-0")) {
		show("With the key m-0:", must(r, err))
	}
	check(errors.Join(s.Close(), os.RemoveAll(dir)))
}

func show(title string, records ...braid.Record) {
	fmt.Println(title)
	for _, r := range records {
		fmt.Printf("  #%d %s %s\n", r.Offset, r.Time.Format("15:04"), r.Body)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
