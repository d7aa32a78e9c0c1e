// Package refs counts the users of a mapping, so that the last one to leave unmaps it. Once a count has reached zero,
// nobody can acquire it again.
package refs

import "sync/atomic"

// A Count starts dead. Once it has been started and has fallen to zero, it stays there.
type Count struct{ n atomic.Int32 }

// Start gives the first reference to the owner.
func (c *Count) Start() { c.n.Store(1) }

// Acquire takes a reference, and reports false if the last one has already gone.
func (c *Count) Acquire() bool {
	for {
		n := c.n.Load()
		if n == 0 {
			return false
		}
		if c.n.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release gives a reference back, and reports whether it was the last.
func (c *Count) Release() (last bool) { return c.n.Add(-1) == 0 }
