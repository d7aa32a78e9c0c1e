// Package timeline distinguishes one history of a store from another.
//
// A store can go back: by a restore, a copy of its directory, or a power cut in async mode. It then gives the
// same positions to other records. So the first batch of each writer begins a timeline with a random identity,
// as a restored PostgreSQL server does. Within one timeline there has only ever been one writer, so two logs
// that have the same timeline are the same up to where the shorter of them leaves it.
//
// Cleaning keeps every record that begins a timeline. All that format 1 wrote is timeline zero, which has none.
package timeline

import (
	"math"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/wire"
)

// A Number counts a store's timelines. Two histories give the same numbers to different ones.
type Number int64

// An ID distinguishes timelines that have the same Number.
type ID uint32

// A Timeline is what one writer has appended. The zero value is timeline zero.
type Timeline struct {
	Number Number
	ID     ID
	// ParentEnd is just past the last record of the timeline before. A seal may lie between that and Start.
	ParentEnd commitlog.Position
	// Start is the position of the timeline's own record.
	Start commitlog.Position
}

// Record returns the record that begins the timeline.
func (t Timeline) Record() commitlog.Record {
	body := wire.Buffer(nil).Int(int64(t.ID)).Int(int64(t.ParentEnd))
	return commitlog.Record{Kind: commitlog.KindTimeline, Queue: commitlog.JoinName("", ""), Offset: commitlog.Offset(t.Number), Body: body}
}

// Of is the inverse of Record.
func Of(r *commitlog.Record) Timeline {
	body := wire.Read(r.Body)
	t := Timeline{Number: Number(r.Offset), Start: r.Position}
	t.ID = ID(body.Count(math.MaxUint32))
	t.ParentEnd = commitlog.Position(body.Int())
	return t
}

// A Point is a place in one history: the log up to End, which lies in or at the end of a timeline.
type Point struct {
	Number Number
	ID     ID
	End    commitlog.Position
}

// Ancestors returns the numbers of the timelines before n that a token names, latest first: those 1, 2, 4, 8
// and so on before it, and timeline zero. A store that lacks the token's own timeline finds in them where the
// two histories part: exactly if it lacks no more than two, and otherwise at most twice as many timelines early.
func (n Number) Ancestors() (numbers []Number) {
	for distance := Number(1); distance < n; distance *= 2 {
		numbers = append(numbers, n-distance)
	}
	if n > 0 {
		numbers = append(numbers, 0)
	}
	return numbers
}
