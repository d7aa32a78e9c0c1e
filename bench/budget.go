package main

import "time"

// A budget is how long a slow peer may go on with one part of its turn. It is then judged on what it
// has done, in a store that is smaller or a cache that is hotter than the others had.
type budget time.Duration

const (
	unlimited budget = 0
	// auditShare is the fraction of a budget that the audit after a turn gets on top of it.
	auditShare = 4
)

func (b budget) spent(since time.Time) bool {
	return b != unlimited && time.Since(since) > time.Duration(b)
}

// spend works through n items, a stride at a time, and returns how many it did. It does at least
// one stride.
func (b budget) spend(n, stride int, work func(first, end int) error) (done int, err error) {
	for start := time.Now(); done < n && err == nil && (done == 0 || !b.spent(start)); {
		end := min(done+stride, n)
		done, err = end, work(done, end)
	}
	return done, err
}
