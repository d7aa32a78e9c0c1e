package retired

import (
	"iter"
	"math"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/limits"
	"github.com/braidlog/braid/internal/wire"
)

// A drop list retires deleted queues and keeps their names, for the followers that have yet to learn of the deletions.
// It takes a tenth of the room of their drop marks and stubs. Its Offset is the position of the last of those marks,
// and its body has the queues in order:
//
//	| bytes shared with the name before | the rest of the name | next offset | position of the topic's last drop |
//
// Only the first queue of each topic has the last field. An erasure replaces a drop list by digests.

// DropLists returns the records that retire some queues, which are in order, and keep their names.
func DropLists(queues []Queue) (records []commitlog.Record) {
	for part := range slices.Chunk(queues, entriesPerRecord) {
		lastDrops := map[string]commitlog.Position{}
		for _, q := range part {
			lastDrops[q.Name.Topic()] = max(lastDrops[q.Name.Topic()], q.DroppedAt)
		}
		record := commitlog.Record{Kind: commitlog.KindDropList, Queue: commitlog.JoinName("", "")}
		var body wire.Buffer
		var before commitlog.QueueName
		for _, q := range part {
			shared := sharedBytes(before, q.Name)
			body = body.Int(int64(shared)).Text(string(q.Name[shared:])).Int(int64(q.Next))
			if q.Name.Topic() != before.Topic() {
				body = body.Int(int64(lastDrops[q.Name.Topic()]))
			}
			record.Offset = max(record.Offset, commitlog.Offset(q.DroppedAt))
			before = q.Name
		}
		record.Body = body
		records = append(records, record)
	}
	return records
}

func sharedBytes(a, b commitlog.QueueName) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// Dropped yields the queues in a drop list, each with the last drop of its topic. The body has passed its checksum, so
// only a forged one is malformed, and that is read as far as it makes sense.
func Dropped(list *commitlog.Record) iter.Seq[Queue] {
	return func(yield func(Queue) bool) {
		var q Queue
		for r := wire.Read(list.Body); len(r.Rest()) > 0; {
			before := q.Name
			q.Name = before[:r.Count(int64(len(before)))]
			q.Name += commitlog.QueueName(r.Text())
			q.Next = commitlog.Offset(r.Count(math.MaxInt64 - 1))
			if q.Name.Topic() != before.Topic() {
				q.DroppedAt = commitlog.Position(r.Count(math.MaxInt64 - 1))
			}
			if !r.OK() || len(q.Name) > 2*limits.NameBytes+1 || !yield(q) {
				return
			}
		}
	}
}

// Replacing returns the batch that retires by their digests the queues of the drop list at a position. That list and all
// earlier ones can then be removed.
func (v *View) Replacing(list commitlog.Position, queues []Queue) []commitlog.Record {
	records := v.Records(queues)
	records[len(records)-1].Offset = commitlog.Offset(list)
	return records
}
