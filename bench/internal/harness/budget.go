package harness

import "time"

// A Budget is how long a slow peer may go on with one part of its turn. It is then measured on what it
// has done, in a store that is smaller or a cache that is hotter than the others had.
type Budget time.Duration

const (
	// Unlimited is a budget that never runs out.
	Unlimited Budget = 0
	// AuditShare is the fraction of a budget that the audit after a turn gets on top of it.
	AuditShare = 4
)

func (b Budget) exceeded(since time.Time) bool {
	return b != Unlimited && time.Since(since) > time.Duration(b)
}

// run works through n items, a stride at a time, and returns how many it did. It does at least
// one stride.
func (b Budget) run(n, stride int, work func(first, end int) error) (done int, err error) {
	start := time.Now()
	for done < n && (done == 0 || !b.exceeded(start)) {
		end := min(done+stride, n)
		if err := work(done, end); err != nil {
			return end, err
		}
		done = end
	}
	return done, nil
}
