package chat_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/chatstores"
	"github.com/braidlog/braid/bench/internal/harness"
)

const calls = 2000

func orders(t *testing.T, w chat.Workload) chat.Orders {
	size := chat.Size{Conversations: 50, Messages: 1000}
	if w.Size.MemoryBytes > 0 { // which only makes the stores take the settings for a limit
		size.MemoryBytes = chat.MinMemoryBytes
	}
	return chat.Orders{Workload: w, Size: size, Seed: 1, Dir: t.TempDir(), QuietPeriod: time.Millisecond}
}

func workloadNamed(name string) chat.Workload {
	return chat.Workloads[slices.IndexFunc(chat.Workloads, func(w chat.Workload) bool { return w.Name == name })]
}

func TestEveryStoreAnswersRightly(t *testing.T) {
	for _, c := range chatstores.All {
		c.LoadBatch = min(c.LoadBatch, 130) // so that there are several of each
		c.LoadRun = min(c.LoadRun, 300)
		for _, name := range []string{"chat/large", "chat/warm-json", "disk/chat"} {
			w := workloadNamed(name)
			if err := chat.Rehearse(t.Context(), c, orders(t, w), calls); err != nil {
				t.Errorf("%s in %s: %v", c.Name, w.Name, err)
			}
		}
	}
}

// A liar is a store with one fault.
type liar struct {
	chat.Store
	fault string
}

func (l liar) Send(m chat.Message) (chat.Offset, bool, error) {
	if l.fault == "stores a message twice" {
		offset, err := l.Edit(m)
		return offset, false, err
	}
	return l.Store.Send(m)
}

func (l liar) Delete(conversation string, offset chat.Offset) error {
	if l.fault == "deletes nothing" {
		return nil
	}
	return l.Store.Delete(conversation, offset)
}

func (l liar) MarkRead(c chat.Cursor) error {
	if l.fault == "moves no cursor" {
		return nil
	}
	return l.Store.MarkRead(c)
}

func (l liar) Page(conversation string, before chat.Offset, page *chat.Page) ([]chat.Record, error) {
	got, err := l.Store.Page(conversation, before, page)
	if len(got) == 0 {
		return got, err
	}
	switch l.fault {
	case "gives a short page":
		got = got[1:]
	case "changes a body":
		got[0].Body[0]++
	case "changes a time":
		got[0].UnixNanos++
	}
	return got, err
}

func (l liar) Inbox(user string, visit func(string, int64)) error {
	if l.fault == "gives an empty inbox" {
		return nil
	}
	return l.Store.Inbox(user, visit)
}

func (l liar) Lookup(conversation string, key []byte) (chat.Record, bool, error) {
	r, found, err := l.Store.Lookup(conversation, key)
	return r, found && l.fault != "finds no key", err
}

func (l liar) Seek(conversation string, unixNanos int64) (chat.Offset, bool, error) {
	if l.fault == "seeks too far" {
		unixNanos++
	}
	return l.Store.Seek(conversation, unixNanos)
}

func (l liar) Follow(ctx context.Context) (iter.Seq2[chat.Record, error], error) {
	messages, err := l.Store.Follow(ctx)
	return func(yield func(chat.Record, error) bool) {
		for r, err := range messages {
			if l.fault == "follows with another sender" {
				r.Sender = "nobody"
			}
			if !yield(r, err) {
				return
			}
		}
	}, err
}

func TestEveryWrongAnswerIsNoticed(t *testing.T) {
	for row, faults := range map[string][]string{
		"chat/warm": {
			"stores a message twice", "deletes nothing", "moves no cursor", "gives a short page", "changes a body",
			"changes a time", "gives an empty inbox", "finds no key", "seeks too far", "follows with another sender",
		},
		"disk/chat": {"gives a short page", "changes a body", "finds no key", "seeks too far"},
	} {
		for _, fault := range faults {
			c := chatstores.All[0]
			c.Open = func(config chat.Config) (chat.Store, error) {
				s, err := chatstores.All[0].Open(config)
				return liar{s, fault}, err
			}
			err := chat.Rehearse(t.Context(), c, orders(t, workloadNamed(row)), calls)
			if !errors.Is(err, harness.ErrWrong) {
				t.Errorf("in %s, a store that %s gives %v", row, fault, err)
			}
		}
	}
}
