package command

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
)

// extraRecords is room for what a batch has beside its messages, such as a receipt of the whole and a trailer.
const extraRecords = 8

// largeMemory is what the decision of a large command fills. Such a command is nearly always decided twice, since the
// log has to make room in between. So a Batch keeps a weak pointer to this memory, which the second decision reuses and
// which holds nothing back from the garbage collector.
type largeMemory struct {
	records  []commitlog.Record
	receipts []dedupe.Receipt
	keyed    map[dedupe.Key]keyUse
}

// reserve gives an empty batch room for what a large command mostly comes to, so that nothing has to grow.
func (b *Batch) reserve(c *Command) {
	m := b.spare.Value()
	if m == nil {
		m = new(largeMemory)
	}
	b.large = m
	m.receipts = withRoom(m.receipts, len(c.Records))
	b.Receipts = m.receipts
	if b.rehearses {
		return
	}
	keys := c.keys()
	clear(m.keyed)
	if m.keyed == nil {
		m.keyed = make(map[dedupe.Key]keyUse, keys)
	}
	b.keyed = m.keyed
	switch {
	case !b.decidesInPlace(c):
		m.records = withRoom(m.records, len(c.Records)+keys+extraRecords)
		b.Records = m.records
	case c.Order != nil:
		b.Records = (*c.decoded)[:0]
	default:
		// With room to spare, inserting a timeline's record at the start would move the command's own records.
		b.Records = (*c.decoded)[:0:len(c.Records)]
	}
}

// withRoom returns an empty slice with room for n items, which is s if that has enough.
func withRoom[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, 0, n)
	}
	return s[:0]
}

// decidesInPlace reports whether the batch can use the command's records as its own. Each has to come to one record
// that differs only in what a decision ignores, such as the offset, because the command may be decided again.
func (b *Batch) decidesInPlace(c *Command) bool {
	if c.decoded == nil || &c.Records[0] != &(*c.decoded)[0] || !c.Plain() {
		return false
	}
	for i := range c.Records {
		if b.overridesTime(&c.Records[i], c.Records[i].Queue) {
			return false
		}
	}
	return true
}

// keys counts the command's messages that have dedupe keys.
func (c *Command) keys() (n int) {
	for i := range c.Options {
		if !c.Options[i].Key.IsZero() {
			n++
		}
	}
	return n
}
