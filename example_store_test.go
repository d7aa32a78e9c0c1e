package braid_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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

// exampleDirectory returns a temporary directory, and how to be rid of it.
func exampleDirectory() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "braid-example")
	try(err)
	return dir, func() { try(os.RemoveAll(dir)) }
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
