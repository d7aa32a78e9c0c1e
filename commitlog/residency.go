package commitlog

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/internal/base/vfs"
)

// residencyTimeout is how long a page is trusted to stay in memory once it has been seen there.
const residencyTimeout = 5 * time.Second

// A residency remembers which pages of a mapping were in memory. Touching any other page would
// read far ahead and hold a scheduler slot until the disk answers, so those are read with ReadAt.
// Being wrong either way costs time only.
type residency struct {
	mapping vfs.Mapping
	length  int64
	windows []atomic.Uint64 // a bit for each page
	created time.Time
	cleared atomic.Int64 // when, as a time.Duration since created
}

func (r *residency) init(m vfs.Mapping) {
	r.mapping = m
	r.length = int64(len(m.Bytes()))
	r.created = time.Now()
	r.windows = make([]atomic.Uint64, (r.length+vfs.WindowBytes-1)/vfs.WindowBytes)
}

// expire forgets what was learned too long ago.
func (r *residency) expire() {
	age := time.Since(r.created)
	if age-time.Duration(r.cleared.Load()) < residencyTimeout {
		return
	}
	r.cleared.Store(int64(age))
	for i := range r.windows {
		r.windows[i].Store(0)
	}
}

func (r *residency) has(page uint64) bool { return r.windows[page/64].Load()>>(page%64)&1 != 0 }

// known reports whether a range is mapped and was in memory.
func (r *residency) known(offset, length int64) bool {
	if offset+length > r.length {
		return false
	}
	last := uint64(offset+length-1) / vfs.PageBytes
	for page := uint64(offset) / vfs.PageBytes; page <= last; page = (page/64 + 1) * 64 {
		missing := ^r.windows[page/64].Load() >> (page % 64)
		if missing != 0 && page+uint64(bits.TrailingZeros64(missing)) <= last {
			return false
		}
	}
	return true
}

// probe reports whether a range is mapped and in memory. It asks the system about pages that it has not seen there.
func (r *residency) probe(offset, length int64) bool {
	if offset+length > r.length {
		return false
	}
	for page := uint64(offset) / vfs.PageBytes; page <= uint64(offset+length-1)/vfs.PageBytes; page++ {
		if r.has(page) {
			continue
		}
		r.windows[page/64].Store(r.mapping.Resident(int64(page/64) * vfs.WindowBytes))
		if !r.has(page) {
			return false
		}
	}
	return true
}
