package simfs

import "github.com/braidlog/braid/internal/base/vfs"

// A Read is one request to the device, for a run of pages of vfs.PageBytes that were not in the cache. ReadAt, WillNeed
// and a mapping's Load make them. A touch of mapped bytes cannot be seen.
type Read struct {
	Path           string
	Offset, Length int64
}

// Evict empties the page cache. A store that is open trusts for some seconds that pages stay where it has seen them,
// so a test that counts reads evicts before it opens the store.
func (d *Disk) Evict() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.evicted = true
	d.root.eachFile("", func(_ string, n *node) {
		n.cold = map[int64]bool{}
		for page := int64(0); page < int64(len(n.live)); page += vfs.PageBytes {
			n.cold[page] = true
		}
	})
}

// read brings a range of a file into the cache, and reports the requests that this takes.
func (d *Disk) read(n *node, path string, offset, length int64) {
	var reads []Read
	d.mu.Lock()
	end := min(offset+length, int64(len(n.live)))
	for page := offset - offset%vfs.PageBytes; page < end && (d.Uncached || len(n.cold) > 0); page += vfs.PageBytes {
		if !d.Uncached && !n.cold[page] {
			continue
		}
		delete(n.cold, page)
		if last := len(reads) - 1; last >= 0 && reads[last].Offset+reads[last].Length == page {
			reads[last].Length += vfs.PageBytes
		} else {
			reads = append(reads, Read{path, page, vfs.PageBytes})
		}
	}
	d.mu.Unlock()
	if d.Reading == nil {
		return
	}
	for _, r := range reads {
		d.Reading(r)
	}
}

// Resident calls a fixed scattering of pages cold until Evict is called, so that both ways of reading get used.
// A mapping that the file's bytes have moved away from is all cold.
func (m *mapping) Resident(offset, length int64) (pages uint64) {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if m.moves != m.node.moves || m.disk.Uncached {
		return 0
	}
	if !m.disk.evicted {
		within := offset % vfs.WindowBytes
		scatter := uint64(offset-within+int64(len(m.bytes))) * 0x9e3779b97f4a7c15
		return (scatter>>29 | scatter>>17 | scatter<<9) >> (within / vfs.PageBytes) & (1<<(length/vfs.PageBytes) - 1)
	}
	for i := range length / vfs.PageBytes {
		if !m.node.cold[offset+i*vfs.PageBytes] {
			pages |= 1 << i
		}
	}
	return pages
}

func (m *mapping) Load(offset, length int64) bool {
	m.disk.read(m.node, m.path, offset, length)
	return !m.disk.Uncached
}
