package vfs

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// A page that has been seen in memory is trusted to stay there for a while. Where some have been found missing,
// memory may be short, and a page may last only a few seconds.
const (
	residencyTimeout        = 5 * time.Second
	pressedResidencyTimeout = time.Second
)

// A Residency remembers which pages of a mapping were in memory. Touching any other page would hold a scheduler slot
// until the disk answers, so those are loaded or read by a system call. Being wrong either way costs time only.
// It is safe for concurrent use.
type Residency struct {
	mapping Mapping
	length  int64
	windows []atomic.Uint64 // a bit for each page
	created time.Time
	cleared atomic.Int64 // when, as a time.Duration since created
	missed  atomic.Bool  // a page has been found missing since then
}

// Init starts with nothing known about a mapping.
func (r *Residency) Init(m Mapping) {
	r.mapping = m
	r.length = int64(len(m.Bytes()))
	r.created = time.Now()
	r.windows = make([]atomic.Uint64, (r.length+WindowBytes-1)/WindowBytes)
}

// Expire forgets what was learned too long ago.
func (r *Residency) Expire() {
	timeout := residencyTimeout
	if r.missed.Load() {
		timeout = pressedResidencyTimeout
	}
	age := time.Since(r.created)
	if age-time.Duration(r.cleared.Load()) < timeout {
		return
	}
	r.cleared.Store(int64(age))
	r.missed.Store(false)
	for i := range r.windows {
		r.windows[i].Store(0)
	}
}

// MissedLately reports whether a page has been found missing lately.
func (r *Residency) MissedLately() bool { return r.missed.Load() }

// HasByte reports whether the page that holds a byte of the mapping was in memory.
func (r *Residency) HasByte(offset int64) bool { return r.has(uint64(offset) / PageBytes) }

func (r *Residency) has(page uint64) bool { return r.windows[page/64].Load()>>(page%64)&1 != 0 }

// Known reports whether a range is mapped and was in memory.
func (r *Residency) Known(offset, length int64) bool {
	if offset+length > r.length {
		return false
	}
	last := uint64(offset+length-1) / PageBytes
	for page := uint64(offset) / PageBytes; page <= last; page = (page/64 + 1) * 64 {
		missing := ^r.windows[page/64].Load() >> (page % 64)
		if missing != 0 && page+uint64(bits.TrailingZeros64(missing)) <= last {
			return false
		}
	}
	return true
}

// Probe reports whether a range is mapped and in memory. It asks the system about pages that it has not seen there, and
// about their neighbours unless some have been missing lately. Each page takes time, and is then soon forgotten.
func (r *Residency) Probe(offset, length int64) bool {
	if offset+length > r.length {
		return false
	}
	last := uint64(offset+length-1) / PageBytes
	for page := uint64(offset) / PageBytes; page <= last; page++ {
		if r.has(page) {
			continue
		}
		first, end := page/64*64, (page/64+1)*64
		if r.MissedLately() {
			first, end = page, min(end, last+1)
		}
		r.windows[page/64].Or(r.mapping.Resident(int64(first)*PageBytes, int64(end-first)*PageBytes) << (first % 64))
		if !r.has(page) {
			r.missed.Store(true)
			return false
		}
	}
	return true
}

// Load brings a range of the mapping into memory.
func (r *Residency) Load(offset, length int64) {
	if !r.mapping.Load(offset, length) {
		return
	}
	for page := uint64(offset) / PageBytes; page <= uint64(offset+length-1)/PageBytes; page++ {
		r.windows[page/64].Or(1 << (page % 64))
	}
}
