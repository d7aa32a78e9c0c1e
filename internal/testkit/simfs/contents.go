package simfs

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// contents is a file's bytes. A page is dirty if it was written with a call or differs from clean,
// which is how writes through a mapping are seen. clean and durable differ only in pages that a
// failed sync has dropped: nothing will write those again unless the process does.
type contents struct {
	live    []byte // zeros from its length to its capacity, which mappings may reach into
	clean   []byte // as of the last sync; replaced, never changed
	durable []byte // replaced, never changed
	written map[int]bool
	lengths []int // that the file has had since the last sync, in order

	users int // open files and mappings
	moves int // how often live has had to move
}

func (c *contents) reserve(capacity int) {
	if capacity > cap(c.live) {
		c.live = append(make([]byte, 0, capacity), c.live...)
		c.moves++
	}
}

func (c *contents) resize(length int) {
	if length == len(c.live) {
		return
	}
	if length > cap(c.live) {
		c.reserve(2 * length)
	}
	clear(c.live[min(length, len(c.live)):])
	c.live = c.live[:length]
	c.clean = c.clean[:min(length, len(c.clean))]
	c.lengths = append(c.lengths, length)
}

func (c *contents) write(p []byte, offset, pageBytes int) {
	if len(p) == 0 {
		return
	}
	c.resize(max(len(c.live), offset+len(p)))
	copy(c.live[offset:], p)
	if c.written == nil {
		c.written = map[int]bool{}
	}
	for page := offset / pageBytes; page*pageBytes < offset+len(p); page++ {
		c.written[page] = true
	}
}

func allZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

// eachDirtyPage visits the dirty pages in order, as ranges of live.
func (c *contents) eachDirtyPage(pageBytes int, visit func(start, end int)) {
	if !allZero(c.live[len(c.live):cap(c.live)]) {
		panic("simfs: a mapping was written past the end of its file, which would be SIGBUS")
	}
	for start := 0; start < len(c.live); start += pageBytes {
		end := min(start+pageBytes, len(c.live))
		clean := c.clean[min(start, len(c.clean)):min(end, len(c.clean))]
		page := c.live[start:end]
		if c.written[start/pageBytes] || !bytes.HasPrefix(page, clean) || !allZero(page[len(clean):]) {
			visit(start, end)
		}
	}
}

// durableAfter returns a copy of the durable bytes with the first n changes of length applied.
func (c *contents) durableAfter(n int) []byte {
	kept, length := len(c.durable), len(c.durable)
	for _, next := range c.lengths[:n] {
		length = next
		kept = min(kept, length)
	}
	b := make([]byte, length)
	copy(b, c.durable[:kept])
	return b
}

func (c *contents) sync(pageBytes int) {
	c.writeBack(pageBytes, func() bool { return true })
}

// failSync writes some of the dirty pages, and calls all of them clean.
func (c *contents) failSync(pageBytes int, random *rand.Rand) {
	c.writeBack(pageBytes, func() bool { return random.IntN(3) == 0 })
}

func (c *contents) writeBack(pageBytes int, lands func() bool) {
	durable := c.durableAfter(len(c.lengths))
	c.eachDirtyPage(pageBytes, func(start, end int) {
		if lands() {
			copy(durable[start:end], c.live[start:end])
		}
	})
	c.clean = durable
	if !bytes.Equal(durable, c.live) {
		c.clean = slices.Clone(c.live)
	}
	c.durable = durable
	c.written = nil
	c.lengths = nil
}

// afterKill returns the contents as another process finds them: the page cache is still there.
func (c *contents) afterKill() contents {
	return contents{
		live: slices.Clone(c.live), clean: c.clean, durable: c.durable,
		written: maps.Clone(c.written), lengths: slices.Clone(c.lengths),
	}
}

// survivors returns what may be on the disk at this moment: any of the lengths that the file has
// had, and any of the dirty pages, some of them torn.
func (c *contents) survivors(pageBytes int, luck luck) []byte {
	n := len(c.lengths)
	if n > 0 && !luck.keeps() {
		n = luck.IntN(n)
	}
	if luck.share == 0 {
		n = 0
	}
	b := c.durableAfter(n)
	c.eachDirtyPage(pageBytes, func(start, end int) {
		torn, kept := luck.share > 0 && luck.IntN(8) == 0, luck.keeps()
		for sector := pageBytes / sectorsPerPage; start < min(end, len(b)); start += sector {
			if torn {
				kept = luck.IntN(2) == 0
			}
			if kept {
				copy(b[start:], c.live[start:min(start+sector, end)])
			}
		}
	})
	return b
}
