package commands

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/input"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/engine"
	decide "github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/maintenance/dump"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/timeline"
)

var dumpCommand = &cmdline.Command{
	Name:     "dump",
	Summary:  "Show the records of the log, or the entries of any file of a store",
	Synopsis: "[FILE]",
	Details: `With no FILE, shows every record of the commit log. FILE is a segment, a view's file or a
checkpoint; it may lie anywhere under any name, and needs no --dir. A message, a cursor, a receipt
or a pending record is live, superseded or dead if its store is there to ask. Damaged bytes are a
row whose checksum is bad; the dump goes on after them, and the exit status is 3. It writes nothing.

--epochs lists only the terms of a cluster's leaders, and where in the log each starts.`,
	Examples: []string{
		`store dump --dir data`,
		`store dump data/commitlog/00000000000000000000 --json`,
		`store dump data/checkpoint`,
		`store dump --dir data --epochs`,
	},
	Flags:   []cmdline.Flag{epochsFlag},
	MaxArgs: 1,
	Run:     action(runDump),
}

func runDump(c *call) error {
	if epochsFlag.On(c) {
		return runDumpEpochs(c)
	}
	if len(c.Args) == 0 {
		dir, err := c.dir()
		if err != nil {
			return err
		}
		return printDump(c, dir, func(sink dump.Sink) error { return dump.Log(c.Ctx, engine.Defaults(dir), sink) })
	}
	path := c.Args[0]
	if err := input.CheckRegular(c.Ctx, path); err != nil {
		return err
	}
	return printDump(c, path, func(sink dump.Sink) error { return dump.File(c.Ctx, engine.Defaults(""), path, sink) })
}

// printDump prints what a walk finds, which is either records or entries, and fails if it met a flaw.
func printDump(c *call, name string, walk func(dump.Sink) error) error {
	var first *braid.DamageError
	var flaws int
	var rows rowMaker
	err := output.Printing(c.Console, recordLayout, func(records *output.Printer[*recordRow]) error {
		return output.Printing(c.Console, entryLayout, func(entries *output.Printer[entryRow]) error {
			return walk(dump.Sink{
				Record: func(r *commitlog.Record, state dump.State) error { return records.Emit(rows.of(r, state)) },
				Entry:  func(fields []slog.Attr) error { return entries.Emit(fields) },
				Flaw: func(f commitlog.Flaw) error {
					if flaws == 0 {
						first = f.Damage
					}
					flaws++
					return records.Emit(rowOfFlaw(f))
				},
			})
		})
	})
	switch {
	case err != nil && (flaws == 0 || !errors.Is(err, exit.ErrOutputClosed)):
		return fmt.Errorf("dump %s: %w", name, err)
	case flaws > 1:
		return fmt.Errorf("%w (and %d more)", first, flaws-1)
	case flaws == 1:
		return first
	}
	return nil
}

var epochsFlag = cmdline.Switch("epochs", "list the leader epochs: each term, its leader and where it starts")

// An epochRow is a leader's term. It lasts until the position of the next.
type epochRow struct {
	Term     commitlog.Offset   `json:"term"`
	Leader   string             `json:"leader"`
	Position commitlog.Position `json:"position"`
	StoredAt string             `json:"stored_at"`
}

var epochLayout = output.Layout[epochRow]{
	Header: []string{"TERM", "LEADER", "POSITION", "STORED AT"},
	Cells: func(r epochRow) []string {
		return []string{output.NumberCell(r.Term), r.Leader, output.NumberCell(r.Position), r.StoredAt}
	},
}

func runDumpEpochs(c *call) error {
	if len(c.Args) > 0 {
		return c.Usagef("--epochs lists those of the store in --dir, so it takes no FILE")
	}
	return c.reading(func(s *braid.Store) error {
		var rows []epochRow
		err := replica.Epochs(c.Ctx, engine.Of(s), 0, func(r *commitlog.Record) bool {
			rows = append(rows,
				epochRow{r.Offset, string(r.Body), r.Position, timetext.Format(r.StoredAt.Time().Std())})
			return true
		})
		if err == nil && len(rows) == 0 {
			c.Notef("The store has never been part of a cluster, so it has no epochs.")
		}
		printErr := output.PrintAll(c.Console, epochLayout, rows...)
		if err != nil {
			return err
		}
		return printErr
	})
}

// A recordRow is a record of the log, or a flaw in it. It leaves out what its kind does not have.
type recordRow struct {
	Position  commitlog.Position `json:"position"`
	Kind      string             `json:"kind"`
	Topic     string             `json:"topic,omitempty"`
	Queue     string             `json:"queue,omitempty"`
	Offset    *commitlog.Offset  `json:"offset,omitempty"`
	Key       *string            `json:"key,omitempty"`
	KeyBase64 []byte             `json:"key_base64,omitempty"`
	Time      string             `json:"time,omitempty"`
	StoredAt  string             `json:"stored_at,omitempty"`
	Size      int64              `json:"size"`
	Checksum  string             `json:"checksum"`
	State     dump.State         `json:"state,omitempty"`

	Tombstone  bool               `json:"tombstone,omitempty"`
	Compressed bool               `json:"compressed,omitempty"` // the body is, and Size counts it so
	Offsets    []offsetRange      `json:"offsets,omitempty"`    // that a mark lists
	Settings   map[string]*string `json:"settings,omitempty"`   // nil resets one
	Timeline   *timeline.Number   `json:"timeline,omitempty"`   // that the record begins
	Damage     *damageRow         `json:"damage,omitempty"`
	internalFields

	key []byte
}

type offsetRange struct {
	First commitlog.Offset `json:"first"`
	Last  commitlog.Offset `json:"last"`
}

var recordLayout = output.Layout[*recordRow]{
	Header: []string{
		"POSITION", "KIND", "TOPIC", "QUEUE", "OFFSET", "KEY", "TIME", "STORED AT", "SIZE", "CHECKSUM", "STATE",
		"DETAIL",
	},
	Cells: func(r *recordRow) []string {
		queue := cmp.Or(r.Queue, output.AbsentCell)
		if r.Queue == "" && r.Internal != "" {
			queue = "(" + r.Internal + ")"
		}
		return []string{
			output.NumberCell(r.Position), r.Kind, cmp.Or(r.Topic, output.AbsentCell), queue, output.OptionalCell(r.Offset),
			output.BytesCell(r.key, output.AbsentCell), cmp.Or(r.Time, output.AbsentCell), cmp.Or(r.StoredAt,
				output.AbsentCell),
			output.NumberCell(r.Size), r.Checksum, cmp.Or(string(r.State), output.AbsentCell), r.detail(),
		}
	},
}

// A rowMaker takes the records of a dump in order.
type rowMaker struct {
	// begun is the last transaction to begin. Its prepared records follow it, and do not name it.
	begun pending.Transaction
}

// of returns a row that shares the record's bytes.
func (m *rowMaker) of(r *commitlog.Record, state dump.State) *recordRow {
	row := &recordRow{
		Position: r.Position, Kind: r.Kind.String(), StoredAt: timetext.Format(r.StoredAt.Time().Std()),
		Size: int64(r.Size), Checksum: "ok", State: state,
	}
	row.Internal, row.Topic, row.Queue = dump.Split(r.Queue)
	switch r.Kind {
	case commitlog.KindMessage:
		row.Offset = &r.Offset
		row.Time = timetext.Format(r.Time.Std())
		row.setMessage(r)
	case commitlog.KindSettings:
		row.Settings = settingsIn(r)
	case commitlog.KindTimeline:
		row.Timeline = new(timeline.Of(r).Number)
	case commitlog.KindDead:
		row.Offsets = listedIn(r)
	case commitlog.KindCompacted:
		row.Offset = &r.Offset
		row.Offsets = listedIn(r)
	case commitlog.KindStub, commitlog.KindTrim, commitlog.KindDrop, commitlog.KindRestamp:
		row.Offset = &r.Offset
	}
	if r.Kind.Queued() && r.Queue.Internal() {
		m.addInternal(row, r)
	}
	if r.Kind == commitlog.KindStub && r.Queue == commitlog.AppliedIndexQueue {
		row.setAppliedIndex(replica.AppliedIndex(r.Offset))
	}
	return row
}

func (r *recordRow) setMessage(m *commitlog.Record) {
	r.Tombstone = m.Body == nil
	r.Compressed = m.Compressed
	r.key = m.Key
	r.Key, r.KeyBase64 = msgjson.TextOrBinary(m.Key)
}

func rowOfFlaw(f commitlog.Flaw) *recordRow {
	return &recordRow{Position: f.From, Kind: "flaw", Size: f.Bytes, Checksum: "bad", Damage: (*damageRow)(f.Damage)}
}

func settingsIn(r *commitlog.Record) map[string]*string {
	values := map[string]*string{}
	for _, h := range r.Headers {
		values[h.Key], _ = msgjson.TextOrBinary(h.Value)
	}
	return values
}

func listedIn(mark *commitlog.Record) (ranges []offsetRange) {
	for r := range compaction.Listed(mark.Body) {
		ranges = append(ranges, offsetRange{r.From, r.To - 1})
	}
	return ranges
}

const compressedCell = "(compressed)"

// detail words what a table has no column for.
func (r *recordRow) detail() string {
	var items []string
	switch {
	case r.Term != nil || r.RaftIndex != nil:
		return r.clusterDetail()
	case r.Timeline != nil:
		return fmt.Sprint("timeline ", *r.Timeline)
	case r.Serial != nil:
		return r.internalDetail()
	case r.Tombstone:
		return output.TombstoneCell
	case r.Compressed:
		return compressedCell
	case r.Damage != nil:
		return fmt.Sprintf("%s at byte %d: %s", r.Damage.File, r.Damage.Byte, r.Damage.Reason)
	case r.Offsets != nil:
		for _, o := range r.Offsets {
			items = append(items, output.RangeCell(o.First, o.Last))
		}
		if r.Kind == commitlog.KindCompacted.String() {
			return "tombstones " + output.ListCell(items)
		}
		if r.Internal != "" {
			return "serials " + output.ListCell(items)
		}
		return "offsets " + output.ListCell(items)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
		items = append(items, name+"="+*cmp.Or(r.Settings[name], new("")))
	}
	return cmp.Or(strings.Join(items, " "), output.AbsentCell)
}

// An entryRow is an entry of a view's file or a checkpoint. Entries of one file differ in their
// fields, so a table names each where it stands.
type entryRow []slog.Attr

var entryLayout = output.Layout[entryRow]{
	Cells: func(row entryRow) (cells []string) {
		for _, field := range row {
			cells = append(cells, fmt.Sprintf("%s=%v", field.Key, plainValue(field.Value)))
		}
		return cells
	},
}

// MarshalJSON keeps the fields in their order.
func (row entryRow) MarshalJSON() ([]byte, error) {
	members := make([]string, len(row))
	for i, field := range row {
		value, err := json.Marshal(plainValue(field.Value))
		if err != nil {
			return nil, err
		}
		members[i] = fmt.Sprintf("%q:%s", field.Key, value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

func plainValue(v slog.Value) any {
	if v.Kind() == slog.KindTime {
		return timetext.Format(v.Time())
	}
	return v.Any()
}

// internalFields are what a dump says of the store's own records. The topic, queue and offset of
// such a record's row are those that it is about, and these say where it lies itself.
type internalFields struct {
	Internal string            `json:"internal,omitempty"` // the queue that it lies in, or that a mark is on
	Serial   *commitlog.Offset `json:"serial,omitempty"`   // its offset there

	Transaction string `json:"transaction,omitempty"`
	Messages    *int64 `json:"messages,omitempty"`
	Deadline    string `json:"deadline,omitempty"`
	DeliverAt   string `json:"deliver_at,omitempty"`

	Group     string `json:"group,omitempty"`
	MoveTo    string `json:"move_to,omitempty"` // "start" or "end", which only the commit makes an offset
	Attempts  int    `json:"attempts,omitempty"`
	RetryAt   string `json:"retry_at,omitempty"`
	LastError string `json:"last_error,omitempty"`

	Term   *commitlog.Offset `json:"term,omitempty"`
	Leader string            `json:"leader,omitempty"`

	RaftIndex *uint64 `json:"raft_index,omitempty"` // of the entry that a node had come to
	Commands  *int    `json:"commands,omitempty"`   // how many of that entry's it had carried out, unless all

	Digest   string       `json:"digest,omitempty"` // of a dedupe key
	Receipts []receiptRun `json:"receipts,omitempty"`
}

// A receiptRun is where neighbouring messages went: to offsets of their queue or, if they were
// scheduled, to serials.
type receiptRun struct {
	Topic string `json:"topic"`
	Queue string `json:"queue"`
	offsetRange
	Scheduled bool `json:"scheduled,omitempty"`
}

// addInternal completes the row of a record in one of the store's own queues.
func (m *rowMaker) addInternal(row *recordRow, r *commitlog.Record) {
	row.Serial = &r.Offset
	switch r.Kind {
	case commitlog.KindCursor:
		row.setCursor(cursors.IDOf(string(r.Key)), cursors.ValueOf(r.Body))
	case commitlog.KindReceipt:
		row.Digest = hex.EncodeToString(r.Key)
		row.Receipts = receiptsIn(r)
		if len(row.Receipts) == 1 {
			row.Topic, row.Queue = row.Receipts[0].Topic, row.Receipts[0].Queue
		}
	case commitlog.KindEpoch:
		row.Serial = nil
		row.Term = &r.Offset
		row.Leader = string(r.Body)
	case commitlog.KindScheduled:
		row.setHeld(r)
	case commitlog.KindBegin:
		m.begun = pending.TransactionOf(r)
		row.Transaction = m.begun.Name
		row.Messages = new(m.begun.Messages)
		row.Deadline = timetext.Format(m.begun.Deadline.Std())
	case commitlog.KindPrepared:
		row.setHeld(r)
		if m.begun.From <= r.Offset && r.Offset < m.begun.To {
			row.Transaction = m.begun.Name
		}
	case commitlog.KindCommit, commitlog.KindAbort:
		row.Transaction = string(r.Envelope)
		row.Receipts = receiptsIn(r)
	}
}

// setAppliedIndex describes the stub that ends each of a cluster's batches.
func (r *recordRow) setAppliedIndex(p replica.AppliedIndex) {
	index, commands := p.Split()
	r.Offset = nil
	r.RaftIndex = &index
	if commands != replica.EntryCommands {
		r.Commands = &commands
	}
}

// clusterDetail words an epoch or an applied index.
func (r *recordRow) clusterDetail() string {
	switch {
	case r.Term != nil:
		return fmt.Sprintf("term=%d leader=%q", *r.Term, r.Leader)
	case r.Commands != nil:
		return fmt.Sprintf("raft_index=%d commands=%d", *r.RaftIndex, *r.Commands)
	}
	return fmt.Sprintf("raft_index=%d", *r.RaftIndex)
}

func (r *recordRow) setCursor(id cursors.ID, v cursors.Value) {
	r.Group = id.Group
	r.Topic, r.Queue = id.Queue.Split()
	switch v.Offset {
	case cursors.None:
		r.Tombstone = true
	case decide.QueueStart:
		r.MoveTo = "start"
	case commitlog.EndOffset:
		r.MoveTo = "end"
	default:
		r.Offset = &v.Offset
	}
	if v.Attempts > 0 {
		r.Attempts = v.Attempts
		r.RetryAt = timetext.Format(v.At.Time().Std())
		r.LastError = v.Cause
	}
}

// setHeld describes what a scheduled or a prepared record is to become.
func (r *recordRow) setHeld(held *commitlog.Record) {
	released, terms := decide.Released(held)
	if released.Kind == commitlog.KindCursor {
		r.setCursor(cursors.ID{Group: string(released.Key), Queue: released.Queue},
			cursors.Value{Offset: released.Offset})
		return
	}
	r.Topic, r.Queue = released.Queue.Split()
	r.setMessage(held)
	if held.OwnTime {
		r.Time = timetext.Format(held.Time.Std())
	}
	if held.Kind == commitlog.KindScheduled || terms.Scheduled {
		r.DeliverAt = timetext.Format(pending.EnvelopeOf(held).Due.Std())
	}
}

func receiptsIn(r *commitlog.Record) (runs []receiptRun) {
	for _, receipt := range dedupe.AppendReceipts(nil, r) {
		topic, queue := receipt.Queue.Split()
		if n := len(runs); n > 0 {
			last := &runs[n-1]
			if last.Topic == topic && last.Queue == queue && last.Scheduled == receipt.Scheduled && last.Last+1 == receipt.Offset {
				last.Last++
				continue
			}
		}
		runs = append(runs, receiptRun{topic, queue, offsetRange{receipt.Offset, receipt.Offset}, receipt.Scheduled})
	}
	return runs
}

// internalDetail words the internalFields, under their names in JSON. Users' text is quoted.
func (r *recordRow) internalDetail() string {
	items := []string{"serial=" + output.NumberCell(*r.Serial)}
	add := func(has bool, name, value string) {
		if has {
			items = append(items, name+"="+value)
		}
	}
	add(r.Transaction != "", "transaction", strconv.Quote(r.Transaction))
	add(r.Messages != nil, "messages", output.OptionalCell(r.Messages))
	add(r.Deadline != "", "deadline", r.Deadline)
	add(r.DeliverAt != "", "deliver_at", r.DeliverAt)
	add(r.Group != "", "group", strconv.Quote(r.Group))
	add(r.MoveTo != "", "move_to", r.MoveTo)
	add(r.Attempts > 0, "attempts", output.NumberCell(r.Attempts))
	add(r.Attempts > 0, "retry_at", r.RetryAt)
	add(r.Attempts > 0, "last_error", strconv.Quote(r.LastError))
	add(r.Digest != "", "digest", r.Digest)
	add(r.Receipts != nil, "receipts", runsCell(r.Receipts))
	if r.Tombstone {
		items = append(items, output.TombstoneCell)
	}
	if r.Compressed {
		items = append(items, compressedCell)
	}
	return strings.Join(items, " ")
}

func runsCell(runs []receiptRun) string {
	items := make([]string, len(runs))
	for i, run := range runs {
		where := output.RangeCell(run.First, run.Last)
		if run.Scheduled {
			where = "scheduled:" + where
		}
		items[i] = fmt.Sprintf("%s/%s@%s", run.Topic, run.Queue, where)
	}
	return output.ListCell(items)
}
