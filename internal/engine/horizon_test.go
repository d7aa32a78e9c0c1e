package engine

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/settings"
)

const (
	minuteMs = "60000"
	dayMs    = "86400000"
	weekMs   = "604800000"
)

// A windowChange sets the dedupe window of the test's topic or of the store, or resets it if ms is empty.
type windowChange struct {
	ofTopic bool
	ms      string
}

func storeWindow(ms string) windowChange { return windowChange{false, ms} }
func topicWindow(ms string) windowChange { return windowChange{true, ms} }

func (r *rig) changeWindows(changes ...windowChange) {
	r.t.Helper()
	for _, c := range changes {
		var scope string
		if c.ofTopic {
			scope = queue.Topic()
		}
		change, err := settings.Parse(scope, map[string]string{"dedupe.window.ms": c.ms})
		check(r.t, err)
		check(r.t, r.Configure(r.t.Context(), change))
	}
}

// horizons counts those of all scopes.
func (r *rig) horizons() (n int) {
	r.t.Helper()
	views := r.views.Load()
	check(r.t, views.EachQueue("\x01dedupe horizons\x00", func(name commitlog.QueueName) error {
		info, _, err := views.Info(name, consumequeue.Unbounded)
		if info.Exists {
			n++
		}
		return err
	}))
	return n
}

func TestALongerWindowBringsBackNoKey(t *testing.T) {
	type changes = []windowChange
	sequels := map[string]func(*rig) error{
		"at once": func(*rig) error { return nil },
		"after a rebuild": func(r *rig) error {
			check(r.t, r.cleaner.Erase(r.t.Context()))
			return r.Rebuild(r.t.Context())
		},
		"after a deletion": func(r *rig) error { return r.cleaner.DropQueue(r.t.Context(), queue) },
	}
	for _, test := range []struct {
		name          string
		before, after changes
		remembered    bool // the key that is an hour old
	}{
		{"the store's is set", changes{storeWindow(minuteMs)}, changes{storeWindow(dayMs)}, false},
		{"the store's is reset", changes{storeWindow(minuteMs)}, changes{storeWindow("")}, false},
		{"the topic's is set", changes{storeWindow(minuteMs)}, changes{topicWindow(dayMs)}, false},
		{"the topic's is reset", changes{topicWindow(minuteMs)}, changes{topicWindow("")}, false},
		{"twice", changes{topicWindow(minuteMs)}, changes{topicWindow(dayMs), topicWindow(weekMs)}, false},
		{"the topic inherits", changes{storeWindow(minuteMs)}, changes{storeWindow(weekMs), topicWindow(dayMs)}, false},
		{"the topic follows the store again", changes{topicWindow("1"), storeWindow(minuteMs), topicWindow("")},
			changes{storeWindow(dayMs)}, false},
		{"the topic has its own", changes{storeWindow(minuteMs), topicWindow(dayMs)}, changes{storeWindow(dayMs)}, true},
		{"the topic had its own", changes{storeWindow(minuteMs), topicWindow(dayMs)},
			changes{storeWindow(dayMs), topicWindow(""), storeWindow(weekMs)}, true},
		{"the topic had the default", changes{topicWindow(dayMs), storeWindow(minuteMs)},
			changes{storeWindow(dayMs), topicWindow(""), storeWindow(weekMs)}, true},
	} {
		for when, sequel := range sequels {
			t.Run(test.name+"/"+when, func(t *testing.T) {
				r := open(t, newDisk(), "/s")
				r.changeWindows(test.before...)
				r.sendByKey(0, 1)
				r.clock = r.clock.Add(time.Hour)
				r.sendByKey(1, 2)
				r.changeWindows(test.after...)
				r.clock = r.clock.Add(time.Hour)
				check(t, sequel(r))
				if got := r.sendByKey(0, 2); got[0].Duplicate != test.remembered || !got[1].Duplicate {
					t.Errorf("duplicates: the older key %t, the newer %t", got[0].Duplicate, got[1].Duplicate)
				}
				if !r.sendByKey(0, 1)[0].Duplicate {
					t.Error("the key does not count after it has been used again")
				}
			})
		}
	}
}

func TestALongerWindowDuringAHoldKeepsEachKeyAsItWas(t *testing.T) {
	for name, changes := range map[string][]windowChange{
		"the store's":        {storeWindow(dayMs)},
		"the topic's":        {topicWindow(dayMs)},
		"both, which copies": {storeWindow(dayMs), topicWindow(weekMs)},
		"twice":              {topicWindow("90000"), topicWindow(dayMs)},
	} {
		t.Run(name, func(t *testing.T) {
			r := open(t, newDisk(), "/s")
			duplicates := func(n int) [2]bool {
				receipts, err := r.Submit(t.Context(), send(message(n), fmt.Sprint("with a receipt ", n)), nil)
				check(t, err)
				return [2]bool{receipts[0].Duplicate, r.sendByKey(n, n+1)[0].Duplicate}
			}
			r.changeWindows(storeWindow(minuteMs))
			duplicates(0) // expires before the leap
			r.clock = r.clock.Add(time.Minute)
			duplicates(1) // is held
			r.leap(2 * time.Hour)
			r.fill(9, 10) // The store notices the leap.
			r.clock = r.clock.Add(time.Minute)
			duplicates(2) // expires during the hold, just as the window changes
			r.clock = r.clock.Add(1)
			duplicates(3) // has a nanosecond left
			r.clock = r.clock.Add(time.Minute - 1)
			r.changeWindows(changes...)
			check(t, r.Rebuild(t.Context()))
			for n, want := range []bool{false, true, false, true} {
				if got := duplicates(n); got != [2]bool{want, want} {
					t.Errorf("key %d makes duplicates, with a receipt and without: %v, want %t", n, got, want)
				}
			}
		})
	}
}

func TestALaterHorizonReplacesThoseOfAHold(t *testing.T) {
	r := open(t, newDisk(), "/s")
	r.changeWindows(topicWindow("1"))
	r.leap(2 * time.Hour)
	r.sendByKey(0, 1)
	r.clock = r.clock.Add(2 * time.Minute)
	r.changeWindows(topicWindow(minuteMs))
	during := r.horizons()
	r.clock = r.clock.Add(time.Hour)
	r.changeWindows(topicWindow(dayMs))
	if after := r.horizons(); during != 2 || after != 1 {
		t.Errorf("the horizons have gone from %d to %d", during, after)
	}
}

func TestAHorizonSparesLaterMessages(t *testing.T) {
	r := open(t, newDisk(), "/s")
	r.sendByKey(0, 1)
	r.changeWindows(storeWindow("0"), storeWindow(dayMs)) // The horizon's time is as far ahead as any clock.
	r.sendByKey(1, 2)
	r.changeWindows(storeWindow(weekMs))
	if got := r.sendByKey(0, 2); got[0].Duplicate || !got[1].Duplicate {
		t.Errorf("duplicates: the older key %t, the newer %t", got[0].Duplicate, got[1].Duplicate)
	}
}

func TestADeletedTopicLeavesNoHorizon(t *testing.T) {
	r := open(t, newDisk(), "/s")
	r.changeWindows(topicWindow("1"), topicWindow(minuteMs))
	before := r.horizons()
	check(t, r.cleaner.DropTopic(t.Context(), queue.Topic()))
	if after := r.horizons(); before != 1 || after != 0 {
		t.Errorf("the horizons have gone from %d to %d", before, after)
	}
}

func TestACommandThatFormat1HasOrderedWritesNoHorizon(t *testing.T) {
	r := open(t, newDisk(), "/s")
	change, err := settings.Parse("", map[string]string{"dedupe.window.ms": weekMs})
	check(t, err)
	for format1, want := range map[bool]int{true: 1, false: 2} {
		var b command.Batch
		c := command.Command{Records: change.Records(), Order: &command.Order{Format1: format1}}
		check(t, b.Decide(r.appends.current(), &c, command.ClockAt(r.Now()), nil))
		if len(b.Records) != want {
			t.Errorf("with Format1 %v, the batch has %d records, want %d", format1, len(b.Records), want)
		}
	}
}

func TestALongerWindowBringsBackNoKeyThatHasAReceipt(t *testing.T) {
	r := open(t, newDisk(), "/s")
	isDuplicate := func(key string) bool {
		receipts, err := r.Submit(t.Context(), send(message(0), key), nil)
		check(t, err)
		return receipts[0].Duplicate
	}
	keys := []string{string(message(0).Key), "another"}
	for _, key := range keys {
		isDuplicate(key)
	}
	r.clock = r.clock.Add(23 * time.Hour)
	check(t, r.cleaner.DropQueue(t.Context(), queue)) // which writes the first one's receipt
	r.clock = r.clock.Add(7 * time.Hour)
	r.changeWindows(topicWindow(weekMs))
	for _, key := range keys {
		if isDuplicate(key) {
			t.Errorf("the key %q has come back", key)
		}
		if !isDuplicate(key) {
			t.Errorf("the key %q does not count after it has been used again", key)
		}
	}
}

func TestReplacingAReceiptBringsBackNoKey(t *testing.T) {
	elsewhere := message(1)
	elsewhere.Queue = commitlog.JoinName("other", "q")
	for name, test := range map[string]struct {
		command func() *command.Command
		replace func(*rig) error
	}{
		"an erasure": {
			func() *command.Command { return send(message(0), "another") },
			func(r *rig) error {
				return errors.Join(r.cleaner.DropQueue(t.Context(), queue), r.cleaner.Erase(t.Context()))
			},
		},
		"the deletion of a topic": {
			func() *command.Command {
				return &command.Command{Records: []commitlog.Record{message(0), elsewhere}, Key: dedupe.InQueue("", "batch")}
			},
			func(r *rig) error { return r.cleaner.DropTopic(t.Context(), "other") },
		},
	} {
		r := open(t, newDisk(), "/s")
		_, err := r.Submit(t.Context(), test.command(), nil)
		check(t, err)
		r.clock = r.clock.Add(30 * time.Hour)
		r.changeWindows(storeWindow(weekMs))
		check(t, test.replace(r))
		receipts, err := r.Submit(t.Context(), test.command(), nil)
		check(t, err)
		if receipts[0].Duplicate {
			t.Errorf("%s has brought the key back", name)
		}
	}
}

// The clock is set back, so that the receipt seems the later of the two.
func TestAnEndedReceiptHidesNoLaterUseOfItsKey(t *testing.T) {
	r := open(t, newDisk(), "/s")
	r.changeWindows(storeWindow("0"))
	r.sendByKey(0, 1)
	r.changeWindows(storeWindow(weekMs))
	r.leap(-time.Minute)
	if r.sendByKey(0, 1)[0].Duplicate {
		t.Error("the key has come back")
	}
	if !r.sendByKey(0, 1)[0].Duplicate {
		t.Error("the key does not count after it has been used again")
	}
	check(t, r.cleaner.DropQueue(t.Context(), queue))
	if !r.sendByKey(0, 1)[0].Duplicate {
		t.Error("the key has gone with its message")
	}
}

// A horizon's name has only its scope and its position, so two stores may well have the same.
func TestAnImportedRetirementHidesNoHorizon(t *testing.T) {
	lengthenAfterImport := func(part retired.Part) *rig {
		r := open(t, newDisk(), "/s")
		r.changeWindows(storeWindow(minuteMs))
		_, err := r.Submit(t.Context(), &command.Command{Records: part.Records()}, nil)
		check(t, err)
		r.sendByKey(0, 1)
		r.clock = r.clock.Add(time.Hour)
		r.changeWindows(storeWindow(dayMs))
		return r
	}
	// This part has the size of the one that is exported, which puts both stores' horizons at one position.
	source := lengthenAfterImport(retired.Part{Next: map[retired.Digest]commitlog.Offset{{}: commitlog.EndOffset / 2}})
	source.clock = source.clock.Add(48 * time.Hour)
	source.changeWindows(storeWindow(weekMs))
	check(t, source.cleaner.Erase(t.Context()))
	var exported []retired.Part
	check(t, source.views.Load().Retired.Export(func(part retired.Part) error {
		exported = append(exported, part)
		return nil
	}))
	if len(exported) != 2 {
		t.Fatalf("the source has not retired its first horizon: %v", exported)
	}
	if lengthenAfterImport(exported[0]).sendByKey(0, 1)[0].Duplicate {
		t.Error("a message is taken for a duplicate by a key that had expired")
	}
}
