package commands

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/cluster/replica"
	decide "github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/cursors"
	"github.com/braidlog/braid/internal/view/pending"
)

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

	// These are set on each record of a cursor but its first, and give that one's position and offset.
	JoinPosition commitlog.Position `json:"join_position,omitempty"`
	JoinOffset   *commitlog.Offset  `json:"join_offset,omitempty"`

	Term   *commitlog.Offset `json:"term,omitempty"`
	Leader string            `json:"leader,omitempty"`

	RaftIndex *uint64 `json:"raft_index,omitempty"` // of the entry that a node had come to
	Commands  *int    `json:"commands,omitempty"`   // how many of that entry's it had carried out, unless all

	Digest   string       `json:"digest,omitempty"` // of a dedupe key, or of the names that a stub is about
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
		if join := cursors.RowOf(r).Joined; join.At != r.Position {
			row.JoinPosition = join.At
			row.JoinOffset = &join.From
		}
	case commitlog.KindReceipt:
		row.Digest = hex.EncodeToString(r.Key)
		row.Receipts = receiptsIn(r)
		if len(row.Receipts) == 1 {
			row.Topic = row.Receipts[0].Topic
			row.Queue = row.Receipts[0].Queue
		}
	case commitlog.KindEpoch:
		row.Serial = nil
		row.Term = &r.Offset
		row.Leader = string(r.Body)
	case commitlog.KindScheduled:
		row.setPending(r)
	case commitlog.KindBegin:
		m.begun = pending.TransactionOf(r)
		row.Transaction = m.begun.Name
		row.Messages = new(m.begun.Messages)
		row.Deadline = timetext.Format(m.begun.Deadline.Std())
	case commitlog.KindPrepared:
		row.setPending(r)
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

// setPending describes what a scheduled or a prepared record is to become.
func (r *recordRow) setPending(stored *commitlog.Record) {
	released, options := decide.Released(stored)
	if released.Kind == commitlog.KindCursor {
		r.setCursor(cursors.ID{Group: string(released.Key), Queue: released.Queue},
			cursors.Value{Offset: released.Offset})
		return
	}
	r.Topic, r.Queue = released.Queue.Split()
	r.setMessage(stored)
	if stored.OwnTime {
		r.Time = timetext.Format(stored.Time.Std())
	}
	if stored.Kind == commitlog.KindScheduled || options.Scheduled {
		r.DeliverAt = timetext.Format(pending.EnvelopeOf(stored).Due.Std())
	}
}

func receiptsIn(r *commitlog.Record) (runs []receiptRun) {
	for _, receipt := range dedupe.AppendReceipts(nil, r) {
		topic, queue := receipt.Queue.Split()
		if topic == "" && strings.HasPrefix(string(r.Queue), string(dedupe.Queues)) {
			topic = dedupe.TopicOf(r.Queue) // The receipt of one message has no names, but lies in its topic's queue.
		}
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
	add(r.JoinOffset != nil, "join_position", output.NumberCell(r.JoinPosition))
	add(r.JoinOffset != nil, "join_offset", output.OptionalCell(r.JoinOffset))
	add(r.Digest != "", "digest", r.Digest)
	add(r.Receipts != nil, "receipts", runsCell(r.Receipts))
	return strings.Join(append(items, r.messageDetail()...), " ")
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
