package queuetable

import (
	"encoding/binary"
	"unsafe"

	"github.com/braidlog/braid/commitlog"
)

const (
	blockRows  = 512
	firstSlots = 16
	// shortNameBytes is the longest name that lies in its row. A row is then one line of the processor's cache.
	shortNameBytes = 29
	longName       = shortNameBytes + 1
)

var le = binary.LittleEndian

// A row is one queue. Its name and its hashes never change.
type row struct {
	hash, topicSeed uint64
	next            commitlog.Offset
	index           [2]uint32 // in the last two layers, by their serials; see layer.indexOf
	known           bool      // next is
	grace           uint8     // how many more generations take the row over
	nameBytes       uint8     // or longName
	short           [shortNameBytes]byte
}

type slot struct {
	hash uint32
	link uint32 // a row's number plus one, or zero in a free slot
}

// rows holds queues by number. A copy of it stays valid as the original grows.
type rows struct {
	blocks [][]row // not arrays, since the test of a pointer to one would wait for its start
	count  uint32
	long   Arena // for the names that do not fit their rows
}

func (rs *rows) row(number uint32) *row { return &rs.blocks[number/blockRows][number%blockRows] }

func (rs *rows) nameOf(r *row) string {
	if r.nameBytes != longName {
		return unsafe.String(&r.short[0], r.nameBytes)
	}
	name := rs.long.Bytes(Run{le.Uint32(r.short[:]), le.Uint32(r.short[4:]), int(le.Uint32(r.short[8:]))})
	return unsafe.String(&name[0], len(name))
}

func (rs *rows) setName(r *row, name string) {
	if len(name) <= shortNameBytes {
		r.nameBytes = uint8(copy(r.short[:], name))
		return
	}
	run := rs.long.allocate(len(name))
	copy(rs.long.Bytes(run), name)
	r.nameBytes = longName
	le.PutUint32(r.short[:], run.chunk)
	le.PutUint32(r.short[4:], run.start)
	le.PutUint32(r.short[8:], uint32(run.length))
}

// A generation is rows, and a hash table that finds them by name. It only grows.
type generation struct {
	rows
	slots  []slot // at most half used, and probed linearly
	layers uint32 // the serial of its newest layer
	// activity has the positions of the last records of the first so many rows, or zero. See Table.Activity.
	activity []commitlog.Position
}

func newGeneration() *generation { return &generation{slots: make([]slot, firstSlots)} }

// bytes returns about how much memory the generation takes.
func (g *generation) bytes() int64 {
	return int64(g.count)*int64(unsafe.Sizeof(row{})+2*unsafe.Sizeof(slot{})) + int64(g.long.used)
}

// find returns a name's row or, if there is none, the slot that it would take.
func (g *generation) find(name string, hash uint32) (_ numbered, free *slot) {
	for i, mask := hash, uint32(len(g.slots)-1); ; i++ {
		s := &g.slots[i&mask]
		if s.link == 0 {
			return numbered{}, s
		}
		if s.hash != hash {
			continue
		}
		r := g.row(s.link - 1)
		if own := g.nameOf(r); own == name {
			return numbered{r, s.link - 1, own}, nil
		}
	}
}

// add gives a name the next number, and the slot that find has returned.
func (g *generation) add(name string, hash uint32, free *slot) numbered {
	number := g.count
	if number%blockRows == 0 {
		g.blocks = append(g.blocks, make([]row, blockRows))
	}
	g.count++
	r := g.row(number)
	g.setName(r, name)
	*free = slot{hash, number + 1}
	if 2*int(g.count) > len(g.slots) {
		g.grow()
	}
	return numbered{r, number, g.nameOf(r)}
}

func (g *generation) grow() {
	old := g.slots
	g.slots = make([]slot, 2*len(old))
	mask := uint32(len(g.slots) - 1)
	for _, s := range old {
		if s.link == 0 {
			continue
		}
		i := s.hash
		for g.slots[i&mask].link != 0 {
			i++
		}
		g.slots[i&mask] = s
	}
}
