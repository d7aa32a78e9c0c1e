package compaction

import (
	"slices"

	"github.com/braidlog/braid/commitlog"
)

// A census lets a count of a queue's live messages skip its dead ranges. It is tallies, by ascending offset:
//
//	tally: | offset u64 | live messages from there up to the last tally's offset u64 |
//
// A row's census takes in the ranges of its own layer and of all older ones. So only the newest census counts, and the
// ranges of newer layers are subtracted from it. That relies on the consume queue to keep the entries of those ranges.
const (
	tallyBytes = 16
	// rangesPerTally is how many dead ranges lie between two tallies. A queue with fewer has no census.
	rangesPerTally = 16
	// maxUncountedRanges is how many ranges a queue may gain in memory before a checkpoint should take its census.
	maxUncountedRanges = 1024
)

// An EntryCounter returns how many entries a queue has in a range, whether or not they are dead.
type EntryCounter func(Range) (int64, error)

type tally struct {
	offset commitlog.Offset
	live   int64
}

func tallyOf(b []byte) tally { return tally{commitlog.Offset(le.Uint64(b)), int64(le.Uint64(b[8:]))} }

func (t tally) appendTo(b []byte) []byte {
	return le.AppendUint64(le.AppendUint64(b, uint64(t.offset)), uint64(t.live))
}

func (it *Iterator) tallies() int64 { return it.census.Len() / tallyBytes }

func (it *Iterator) tallyAt(index int64) (tally, error) {
	b, err := it.census.Read(index*tallyBytes, tallyBytes)
	if err != nil {
		return tally{}, err
	}
	return tallyOf(b), nil
}

// split returns one iterator for the ranges that the census lacks, and one for those that it has.
func (it *Iterator) split() (newer, older *Iterator) {
	newer = &Iterator{lists: slices.Clone(it.lists[:it.uncounted])}
	older = &Iterator{lists: slices.Clone(it.lists[it.uncounted:])}
	return newer, older
}

// CountLive returns how many live entries the queue has from an offset on.
func (it *Iterator) CountLive(from commitlog.Offset, entries EntryCounter) (int64, error) {
	from = max(from, it.Start)
	index, err := it.census.Search(tallyBytes, 0, it.tallies(), func(b []byte) bool { return tallyOf(b).offset >= from })
	if err != nil {
		return 0, err
	}
	if index == it.tallies() {
		return it.countAmong(Range{from, commitlog.EndOffset}, false, entries)
	}
	first, err := it.tallyAt(index)
	if err != nil {
		return 0, err
	}
	last, err := it.tallyAt(it.tallies() - 1)
	if err != nil {
		return 0, err
	}
	before, err := it.countAmong(Range{from, first.offset}, false, entries)
	if err != nil {
		return 0, err
	}
	after, err := it.countAmong(Range{last.offset, commitlog.EndOffset}, false, entries)
	if err != nil {
		return 0, err
	}
	newer, older := it.split()
	killed, err := newer.countAmong(Range{first.offset, last.offset}, true, func(r Range) (int64, error) {
		return older.countAmong(r, false, entries)
	})
	return before + first.live - killed + after, err
}

// countAmong adds up a count over either the dead stretches of a range or the live ones.
func (it *Iterator) countAmong(r Range, dead bool, count EntryCounter) (total int64, _ error) {
	for r.From < r.To {
		s, err := it.At(r.From)
		if err != nil {
			return 0, err
		}
		if s.Dead == dead {
			n, err := count(Range{r.From, min(s.To, r.To)})
			if err != nil {
				return 0, err
			}
			total += n
		}
		r.From = s.To
	}
	return total, nil
}

// needsCensus reports whether the queue has a census, or so many ranges that it should.
func (it *Iterator) needsCensus() bool {
	var ranges int64
	for i := range it.lists {
		ranges += it.lists[i].ranges.Len() / rangeBytes
	}
	return ranges > rangesPerTally || it.tallies() > 0
}

// A censusTaker makes the census of all that an iterator has. It takes over what newer ranges have left of the last one.
type censusTaker struct {
	*Iterator
	entries EntryCounter
	// The intervals so far. Each has its own live messages, and not yet those of the later ones.
	intervals []tally
	end       commitlog.Offset
}

// takeCensus returns the census of all that the iterator has.
func (it *Iterator) takeCensus(entries EntryCounter) (census []byte, _ error) {
	c := censusTaker{Iterator: it, entries: entries, end: it.Start}
	if err := c.takeOver(); err != nil {
		return nil, err
	}
	lastAlive, err := it.At(commitlog.EndOffset - 1)
	if err != nil {
		return nil, err
	}
	if err := c.countUpTo(lastAlive.From); err != nil {
		return nil, err
	}
	var live int64
	for _, interval := range c.intervals {
		live += interval.live
	}
	for _, interval := range append(c.intervals, tally{offset: c.end}) {
		census = tally{interval.offset, live}.appendTo(census)
		live -= interval.live
	}
	return census, nil
}

// emptyCensus returns a census that covers no offset, and so only keeps an older one from counting.
func emptyCensus() []byte { return tally{}.appendTo(nil) }

// takeOver goes through the intervals of the last census, and counts again those in which something has died.
func (c *censusTaker) takeOver() error {
	newer, _ := c.split()
	for index := int64(1); index < c.tallies(); index++ {
		b, err := c.census.Read((index-1)*tallyBytes, 2*tallyBytes)
		if err != nil {
			return err
		}
		from, to := tallyOf(b), tallyOf(b[tallyBytes:])
		s, err := newer.At(from.offset)
		if err != nil {
			return err
		}
		if from.offset == c.end && !s.Dead && s.To >= to.offset {
			c.add(to.offset, from.live-to.live)
		} else if err := c.countUpTo(to.offset); err != nil {
			return err
		}
	}
	return nil
}

// countUpTo adds the intervals up to an offset, by counting each live stretch.
func (c *censusTaker) countUpTo(end commitlog.Offset) error {
	var live int64
	for at, ranges := c.end, 0; at < end; {
		s, err := c.At(at)
		if err != nil {
			return err
		}
		stretch := Range{at, min(s.To, end)}
		at = stretch.To
		if s.Dead {
			ranges++
		} else {
			n, err := c.entries(stretch)
			if err != nil {
				return err
			}
			live += n
		}
		if ranges == rangesPerTally || at == end {
			c.add(at, live)
			live = 0
			ranges = 0
		}
	}
	return nil
}

// add adds the interval up to an offset. Empty ones join, so that a census does not grow with the queue's history.
func (c *censusTaker) add(end commitlog.Offset, live int64) {
	if n := len(c.intervals); n == 0 || live > 0 || c.intervals[n-1].live > 0 {
		c.intervals = append(c.intervals, tally{c.end, live})
	}
	c.end = end
}
