package commands

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/maintenance/dump"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/timeline"
)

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
	ExpiresAt string             `json:"expires_at,omitempty"`
	Size      int64              `json:"size"`
	Checksum  string             `json:"checksum"`
	State     dump.State         `json:"state,omitempty"`

	Tombstone  bool               `json:"tombstone,omitempty"`
	Compressed bool               `json:"compressed,omitempty"` // the body is, and Size counts it so
	Offsets    []offsetRange      `json:"offsets,omitempty"`    // that a mark lists
	Settings   map[string]*string `json:"settings,omitempty"`   // nil resets one
	Timeline   *timeline.Number   `json:"timeline,omitempty"`   // that the record begins
	Damage     *damageRow         `json:"damage,omitempty"`
	// ReleasedFrom is the serial that a message had while it was scheduled.
	ReleasedFrom *commitlog.Offset `json:"released_from,omitempty"`
	internalFields

	key []byte
}

type offsetRange struct {
	First commitlog.Offset `json:"first"`
	Last  commitlog.Offset `json:"last"`
}

func rangesCell(ranges []offsetRange) string {
	items := make([]string, len(ranges))
	for i, r := range ranges {
		items[i] = output.RangeCell(r.First, r.Last)
	}
	return output.ListCell(items)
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
			output.BytesCell(r.key, output.AbsentCell),
			cmp.Or(r.Time, output.AbsentCell), cmp.Or(r.StoredAt, output.AbsentCell),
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
	row.Digest = dump.Digest(r.Queue)
	switch r.Kind {
	case commitlog.KindMessage:
		row.Offset = &r.Offset
		row.Time = timetext.Format(r.Time.Std())
		row.setMessage(r)
		if serial, released := dump.ReleasedFrom(r); released {
			row.ReleasedFrom = &serial
		}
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
	if m.Expires != 0 {
		r.ExpiresAt = timetext.Format(m.Expires.Time().Std())
	}
}

// messageDetail words what setMessage has found, besides the key.
func (r *recordRow) messageDetail() (items []string) {
	if r.ExpiresAt != "" {
		items = append(items, "expires_at="+r.ExpiresAt)
	}
	if r.ReleasedFrom != nil {
		items = append(items, "released_from="+output.NumberCell(*r.ReleasedFrom))
	}
	if r.Tombstone {
		items = append(items, output.TombstoneCell)
	}
	if r.Compressed {
		items = append(items, compressedCell)
	}
	return items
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
	switch {
	case r.Term != nil || r.RaftIndex != nil:
		return r.clusterDetail()
	case r.Timeline != nil:
		return fmt.Sprint("timeline ", *r.Timeline)
	case r.Serial != nil:
		return r.internalDetail()
	case r.Digest != "":
		return "digest=" + r.Digest
	case r.Damage != nil:
		return fmt.Sprintf("%s at byte %d: %s", r.Damage.File, r.Damage.Byte, r.Damage.Reason)
	case r.Offsets != nil:
		if r.Kind == commitlog.KindCompacted.String() {
			return "tombstones " + rangesCell(r.Offsets)
		}
		if r.Internal != "" {
			return "serials " + rangesCell(r.Offsets)
		}
		return "offsets " + rangesCell(r.Offsets)
	}
	items := r.messageDetail()
	for _, name := range slices.Sorted(maps.Keys(r.Settings)) {
		items = append(items, name+"="+*cmp.Or(r.Settings[name], new("")))
	}
	return cmp.Or(strings.Join(items, " "), output.AbsentCell)
}
