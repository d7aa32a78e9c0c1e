package indexfile

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// blockEntries is the size of the blocks that entries are kept in, so that growing copies none.
const blockEntries = 1 << 10

// An entryList is entries in order of arrival. A copy of one stays valid as the original grows.
type entryList struct {
	blocks [][]entry
	count  uint32
}

func (l *entryList) at(i uint32) *entry { return &l.blocks[i/blockEntries][i%blockEntries] }

func (l *entryList) add(e entry) {
	if l.count%blockEntries == 0 {
		l.blocks = append(l.blocks, make([]entry, blockEntries))
	}
	*l.at(l.count) = e
	l.count++
}

// A memory is the active index file. An append only adds to its list. The first lookup after that
// chains the new entries into the slots, so a writer that nobody queries takes no cache miss.
type memory struct {
	mu *sync.Mutex // the table of queues' lock, which guards the list
	entryList
	hasLookupKeys bool

	chainMu sync.RWMutex
	byKey   chains
	byQueue chains // by key and queue, so that a key in a million queues is no slower in each
}

func (m *memory) add(e entry) {
	m.entryList.add(e)
	m.hasLookupKeys = m.hasLookupKeys || e.word&lookupBit != 0
}

// Empty implements view.Memory.
func (m *memory) Empty() bool { return m.count == 0 }

func (m *memory) find(p *probe, dst []Hit) []Hit {
	m.mu.Lock()
	list, hasLookupKeys := m.entryList, m.hasLookupKeys
	m.mu.Unlock()
	if list.count == 0 || p.word&lookupBit != 0 && !hasLookupKeys || list.at(0).position >= p.below ||
		list.at(list.count-1).position < p.from {
		return dst
	}
	c, mask := &m.byKey, ^queueMask
	if p.oneQueue {
		c = &m.byQueue
		mask = ^word(0)
	}
	m.chainMu.RLock()
	if c.list.count < list.count {
		m.chainMu.RUnlock()
		m.chainMu.Lock()
		c.catchUp(list, mask)
		m.chainMu.Unlock()
		m.chainMu.RLock()
	}
	defer m.chainMu.RUnlock()
	for link := c.firstBelow(p.word&mask, mask, p.below); link != 0 && len(dst) < p.limit; link = c.older[link-1] {
		dst = p.take(c.list.at(link-1), dst)
	}
	return dst
}

// chains links the entries that agree in part of their word, newest first. Each word has a slot
// of its own, found by linear probing, so a long chain lies in no other word's way. A link is an
// entry's index plus one.
type chains struct {
	list entryList // the entries that have been chained
	// Every lookup waits while a table grows, so there are many small ones.
	tables [1 << tableBits]slotTable
	older  []uint32 // for each entry, the link to the next in its chain
}

const tableBits = 6

type slotTable struct {
	slots []slot
	used  int
}

type slot struct {
	word   word
	newest uint32 // zero in a free slot
}

// spread returns a number whose top bits choose a word's table, and whose next bits choose its slot.
func spread(w word) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return uint64(w^w>>32) * odd
}

func (c *chains) tableOf(w word) *slotTable { return &c.tables[spread(w)>>(64-tableBits)] }

// slot returns the word's slot, or the free one that it would take. The table must have slots.
func (t *slotTable) slot(w word) *slot {
	i, _ := bits.Mul64(spread(w)<<tableBits, uint64(len(t.slots)))
	for t.slots[i].newest != 0 && t.slots[i].word != w {
		i++
		if i == uint64(len(t.slots)) {
			i = 0
		}
	}
	return &t.slots[i]
}

// firstBelow returns a link in a word's chain with no entry below a position before it. A lookup
// that pages asks for what is below its last hit, so the chain can be taken up at that hit.
func (c *chains) firstBelow(w, mask word, below commitlog.Position) uint32 {
	t := c.tableOf(w)
	if t.used == 0 {
		return 0
	}
	head := t.slot(w).newest
	if head == 0 || c.list.at(head-1).position < below {
		return head
	}
	const mostSteps = 64 // past that, the chain is likely to be the shorter way
	first := uint32(sort.Search(int(head), func(i int) bool { return c.list.at(uint32(i)).position >= below }))
	for i := first; i < min(head, first+mostSteps); i++ {
		if c.list.at(i).word&mask == w {
			return c.older[i]
		}
	}
	return head
}

func (c *chains) catchUp(list entryList, mask word) {
	if list.count <= c.list.count {
		return
	}
	for i := c.list.count; i < list.count; i++ {
		w := list.at(i).word & mask
		t := c.tableOf(w)
		if t.used >= len(t.slots)*2/3 {
			t.grow()
		}
		s := t.slot(w)
		if s.newest == 0 {
			t.used++
		}
		c.older = append(c.older, s.newest)
		*s = slot{w, i + 1}
	}
	c.list = list
}

func (t *slotTable) grow() {
	old := t.slots
	t.slots = make([]slot, max(2*len(old), 16))
	for _, s := range old {
		if s.newest != 0 {
			*t.slot(s.word) = s
		}
	}
}

// Encode implements view.Memory.
func (m *memory) Encode(w *view.Writer) error {
	out := fileWriter{w: w}
	for entries := range slices.Chunk(m.sorted(), partEntries) {
		out.putPart(entries)
	}
	return out.finish()
}

// sorted returns the entries in a file's order. Hashes are uniform, so dealing the entries out by
// their top bits leaves only a few in each bucket to compare.
func (m *memory) sorted() []entry {
	shift := 64 - bits.Len32(m.count/2)
	ends := make([]uint32, 1<<(64-shift))
	for i := range m.count {
		ends[m.at(i).word>>shift]++
	}
	var total uint32
	for bucket, n := range ends {
		ends[bucket] = total
		total += n
	}
	sorted := make([]entry, m.count)
	for i := m.count; i > 0; i-- {
		e := m.at(i - 1)
		end := &ends[e.word>>shift]
		sorted[*end] = *e
		*end++
	}
	var start uint32
	for _, end := range ends {
		sortByGroup(sorted[start:end])
		start = end
	}
	return sorted
}

// sortByGroup is stable. It sorts the usual two or three entries itself, to spare a call for each comparison.
func sortByGroup(entries []entry) {
	const few = 12
	if len(entries) > few {
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.word.group(), b.word.group()) })
		return
	}
	for i := 1; i < len(entries); i++ {
		for j := i; j > 0 && entries[j].word.group() < entries[j-1].word.group(); j-- {
			entries[j], entries[j-1] = entries[j-1], entries[j]
		}
	}
}
