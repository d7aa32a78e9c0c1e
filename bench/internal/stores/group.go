package stores

import (
	"runtime"
	"sync"

	"github.com/braidlog/braid/bench/internal/harness"
)

// A groupCommit gives single appends to a store that commits one batch at a time. The writers that
// arrive during a commit share the next, which the first of them makes. No timer is involved, so a
// group never waits for writers that are not coming.
type groupCommit struct {
	commit     func(batch []harness.Message, offsets []int64) error
	concurrent bool

	alone       [1]harness.Message // spares a single writer any allocation
	aloneOffset [1]int64

	committing sync.Mutex
	mu         sync.Mutex // guards forming
	forming    *group
}

type group struct {
	batch   []harness.Message
	offsets []int64
	err     error
	done    chan struct{}
}

func (c *groupCommit) Append(m harness.Message) (int64, error) {
	if !c.concurrent {
		c.alone[0] = m
		err := c.commit(c.alone[:], c.aloneOffset[:])
		return c.aloneOffset[0], err
	}
	c.mu.Lock()
	if c.forming == nil {
		c.forming = &group{batch: make([]harness.Message, 0, harness.ManyWriters), done: make(chan struct{})}
	}
	g, place := c.forming, len(c.forming.batch)
	g.batch = append(g.batch, m)
	c.mu.Unlock()
	if place == 0 {
		c.lead(g)
	}
	<-g.done
	return g.offsets[place], g.err
}

func (c *groupCommit) lead(g *group) {
	c.committing.Lock()
	defer c.committing.Unlock()
	// The last commit has just woken its writers. Yielding for as long as they keep joining makes one
	// full group of what would be two halves.
	for size := 0; ; {
		runtime.Gosched()
		c.mu.Lock()
		if len(g.batch) == size {
			break
		}
		size = len(g.batch)
		c.mu.Unlock()
	}
	c.forming = nil
	c.mu.Unlock()
	g.offsets = make([]int64, len(g.batch))
	g.err = c.commit(g.batch, g.offsets)
	close(g.done)
}
