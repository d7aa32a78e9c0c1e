package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// liveQueries cover every read-only command. Each is one process, whose answer it checks.
var liveQueries = []func(liveAsker) error{
	liveAsker.readEvents, liveAsker.readTable, liveAsker.readLast, liveAsker.follow,
	liveAsker.getKey, liveAsker.getLatest, liveAsker.getID, liveAsker.seek, liveAsker.queues,
	liveAsker.groups, liveAsker.pending, liveAsker.config, liveAsker.stats, liveAsker.verify, liveAsker.dump,
	liveAsker.keys, liveAsker.inbox, liveAsker.changes,
}

// A liveRow is what the commands print of a message, a cursor or a record.
type liveRow struct {
	Topic, Key, Body, ID, Kind, Checksum, State string
	Offset, Lag                                 int
}

type liveQueue struct {
	Next     int `json:"next_offset"`
	Messages int
}

// messages runs a command that prints at least one message, each of which must be right for its offset.
func (a liveAsker) messages(args ...string) ([]liveRow, error) {
	rows, err := liveAsk[liveRow](a, args...)
	if err != nil || len(rows) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("store %q prints nothing", args))
	}
	for _, r := range rows {
		if key, body := liveMessage(r.Topic, r.Offset); r.Key != key || r.Body != body {
			return nil, fmt.Errorf("store %q: offset %d has the key %q and the body %.40q", args, r.Offset, r.Key, r.Body)
		}
	}
	return rows, nil
}

// span runs a command that prints messages without a gap, and returns the first offset and the next.
func (a liveAsker) span(args ...string) (first, next int, _ error) {
	rows, err := a.messages(args...)
	if err != nil {
		return 0, 0, err
	}
	for i, r := range rows {
		if r.Offset != rows[0].Offset+i {
			return 0, 0, fmt.Errorf("store %q: offset %d follows %d", args, r.Offset, rows[i-1].Offset)
		}
	}
	return rows[0].Offset, rows[0].Offset + len(rows), nil
}

func liveWant(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s is %d, want %d", what, got, want)
	}
	return nil
}

func (a liveAsker) readEvents() error {
	first, next, err := a.span("read", "--topic", "events")
	return cmp.Or(err, liveWant("the first offset", first, 0), a.wantRounds("read", next))
}

func (a liveAsker) readLast() error {
	first, next, err := a.span("read", "--topic", "events", "--last", "20")
	return cmp.Or(err, liveWant("the length of read --last", next-first, min(next, 20)), a.wantRounds("read --last", next))
}

func (a liveAsker) follow() error {
	from := a.least - 1
	first, next, err := a.span("read", "--topic", "events", "--follow", "--from", strconv.Itoa(from), "--limit", strconv.Itoa(3*liveLapRounds))
	return cmp.Or(err, liveWant("the follower's first offset", first, from), liveWant("its last", next, from+3*liveLapRounds))
}

// readTable must end with a current version of every key, however compaction overtakes it.
func (a liveAsker) readTable() error {
	rows, err := a.messages("read", "--topic", "table")
	var rounds [liveKeys]int
	for i, r := range rows {
		if rounds[r.Offset%liveKeys] = r.Offset/liveKeys + 1; i > 0 && r.Offset <= rows[i-1].Offset {
			return fmt.Errorf("in the table, offset %d follows %d", r.Offset, rows[i-1].Offset)
		}
	}
	return cmp.Or(err, a.wantRounds("the table's oldest key", slices.Min(rounds[:])), a.wantRounds("its newest", slices.Max(rounds[:])))
}

func (a liveAsker) getKey() error {
	n := rand.N(a.least)
	first, next, err := a.span("get", "--topic", "events", "--key", fmt.Sprint("e", n))
	return cmp.Or(err, liveWant("the offset of get", first, n), liveWant("its length", next-first, 1))
}

func (a liveAsker) getLatest() error {
	k := rand.N(liveKeys)
	first, next, err := a.span("get", "--topic", "table", "--latest", "--key", fmt.Sprint("k", k))
	return cmp.Or(err, liveWant("the key of get --latest", first%liveKeys, k), liveWant("its length", next-first, 1),
		a.wantRounds("get --latest", first/liveKeys+1))
}

func (a liveAsker) getID() error {
	id := string(*a.writer.lastID.Load())
	rows, err := a.messages("get", "--id="+id)
	if err != nil || len(rows) != 1 || rows[0].ID != id {
		return cmp.Or(err, fmt.Errorf("get --id %s prints %+v", id, rows))
	}
	return a.wantRounds("get --id", rows[0].Offset+1)
}

func (a liveAsker) seek() error {
	n := a.least - 1
	row, err := liveAskOne[liveRow](a, "seek", "--topic", "events", "--queue", "0", "--time", liveTime(n).Format(time.RFC3339))
	return cmp.Or(err, liveWant("the offset of seek", row.Offset, n))
}

func (a liveAsker) queues() error {
	rows, err := liveAsk[liveQueue](a, "queues")
	if err != nil || len(rows) != 2 || rows[1].Messages < liveKeys || rows[1].Next%liveKeys != 0 {
		return cmp.Or(err, fmt.Errorf("queues prints %+v", rows))
	}
	return cmp.Or(liveWant("the count of events", rows[0].Messages, rows[0].Next),
		a.wantRounds("queues", rows[0].Next), a.wantRounds("queues", rows[1].Next/liveKeys))
}

func (a liveAsker) groups() error {
	row, err := liveAskOne[liveRow](a, "groups")
	return cmp.Or(err, a.wantRounds("the cursor", row.Offset), a.wantRounds("the cursor with its lag", row.Offset+row.Lag))
}

func (a liveAsker) keys() error {
	rows, err := a.messages("keys", "--topic", "table", "--queue", "0")
	for k, r := range rows {
		err = cmp.Or(err, liveWant("a key", r.Offset%liveKeys, k), a.wantRounds("keys", r.Offset/liveKeys+1))
	}
	return cmp.Or(err, liveWant("the number of keys", len(rows), liveKeys))
}

func (a liveAsker) inbox() error {
	row, err := liveAskOne[struct{ Last liveRow }](a, "inbox", "--topic", "events", "--group", "g")
	return cmp.Or(err, a.wantRounds("the inbox's last message", row.Last.Offset+1))
}

// changes must give every event after the group's join, which came with the first.
func (a liveAsker) changes() error {
	rows, err := liveAsk[liveRow](a, "changes", "--topic", "events", "--group", "g")
	if err != nil || len(rows) < 2 || rows[0].Kind != "joined" || rows[len(rows)-1].Kind != "end" {
		return cmp.Or(err, fmt.Errorf("changes prints %+v", rows))
	}
	next := rows[0].Offset
	for _, r := range rows {
		if r.Kind == "message" {
			err = cmp.Or(err, liveWant("the offset of a change", r.Offset, next))
			next++
		}
	}
	return cmp.Or(err, a.wantRounds("changes", next))
}

func (a liveAsker) pending() error {
	rows, err := liveAsk[liveRow](a, "pending")
	return cmp.Or(err, a.wantLaps("pending", len(rows)))
}

func (a liveAsker) config() error {
	rows, err := liveAsk[struct{ Name, Value string }](a, "config", "--topic", "events")
	for _, r := range rows {
		if r.Name == "dedupe.window.ms" {
			laps, err := strconv.Atoi(r.Value)
			return cmp.Or(err, a.wantLaps("config", laps))
		}
	}
	return cmp.Or(err, errors.New("config lacks dedupe.window.ms"))
}

func (a liveAsker) stats() error {
	type usage struct{ Messages int }
	r, err := liveAskOne[struct {
		Healthy bool
		Usage   []usage
	}](a, "stats")
	if err != nil || !r.Healthy || len(r.Usage) != 2 || r.Usage[1].Messages < liveKeys {
		return cmp.Or(err, fmt.Errorf("stats prints %+v", r))
	}
	return a.wantRounds("stats", r.Usage[0].Messages)
}

func (a liveAsker) verify() error {
	r, err := liveAskOne[verifyReport](a, "verify")
	if err != nil || !r.OK || r.Messages < int64(a.least+liveKeys) {
		return cmp.Or(err, fmt.Errorf("after %d rounds, verify prints %+v", a.least, r))
	}
	return nil
}

func (a liveAsker) dump() error {
	rows, err := liveAsk[liveRow](a, "dump")
	events := 0
	for _, r := range rows {
		isEvent := r.Kind == "message" && r.Topic == "events"
		if r.Checksum != "ok" || isEvent && (r.Offset != events || r.State != "live") {
			return fmt.Errorf("after %d events, dump prints %+v", events, r)
		}
		if isEvent {
			events++
		}
	}
	return cmp.Or(err, a.wantRounds("dump", events))
}
