package simfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// luck decides what one power cut keeps of all that is not durable.
type luck struct {
	*rand.Rand
	share float64
}

func (l luck) keeps() bool { return l.Float64() < l.share }

// successor returns a disk like d, with no hook, lock or file.
func (d *Disk) successor() *Disk {
	next := New(d.random.Uint64(), d.pageBytes)
	next.Capacity = d.Capacity
	next.KeepsOpenFiles = d.KeepsOpenFiles
	next.MapsOnlyToRead = d.MapsOnlyToRead
	return next
}

// Kill returns the disk as the next process finds it if this one dies now. Nothing is lost, and
// nothing has become durable.
func (d *Disk) Kill() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	copies := map[*node]*node{nil: nil}
	var duplicate func(*node) *node
	duplicateAll := func(names map[string]*node) map[string]*node {
		names = maps.Clone(names)
		for name, n := range names {
			names[name] = duplicate(n)
		}
		return names
	}
	duplicate = func(n *node) *node {
		if c, done := copies[n]; done {
			return c
		}
		c := &node{contents: n.afterKill(), names: duplicateAll(n.names), durableNames: duplicateAll(n.durableNames), lower: n.lower}
		for _, change := range n.changes {
			change.node = duplicate(change.node)
			c.changes = append(c.changes, change)
		}
		copies[n] = c
		return c
	}
	next := d.successor()
	next.root = duplicate(d.root)
	return next
}

// PowerCut returns the disk as it comes back if the power fails now. It keeps all that was synced
// and a random subset of the other pages and changes of names, from none of them to nearly all.
func (d *Disk) PowerCut() *Disk {
	shares := [...]float64{0, 0.2, 0.5, 0.5, 0.8, 0.95}
	d.mu.Lock()
	share := shares[d.random.IntN(len(shares))]
	d.mu.Unlock()
	return d.PowerCutKeeping(share)
}

// PowerCutKeeping is PowerCut with a given chance for each unsynced change to survive.
func (d *Disk) PowerCutKeeping(share float64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.successor()
	next.root = d.root.afterPowerCut(d.pageBytes, luck{d.random, share})
	return next
}

func (n *node) afterPowerCut(pageBytes int, luck luck) *node {
	if n.names == nil {
		b := n.survivors(pageBytes, luck)
		return &node{contents: contents{live: slices.Clone(b), clean: b, durable: b}}
	}
	directory := &node{names: maps.Clone(n.durableNames), lower: n.lower}
	for _, change := range n.changes {
		if luck.keeps() {
			change.applyTo(directory.names)
		}
	}
	for _, name := range directory.sortedNames() {
		directory.names[name] = directory.names[name].afterPowerCut(pageBytes, luck)
	}
	directory.durableNames = maps.Clone(directory.names)
	return directory
}

// Overlay returns an overlay file system that has all of d for its lower layer, so that no directory which exists now
// can be renamed there.
func (d *Disk) Overlay() *Disk {
	next := d.PowerCutKeeping(1)
	next.root.markLower()
	return next
}

func (n *node) markLower() {
	n.lower = n.names != nil
	for _, child := range n.names {
		child.markLower()
	}
}

// WriteBack does what the kernel may do at any time: it writes some dirty pages to the disk as they
// are now. They stay dirty, so a power cut can leave a page in any state that it has passed through.
func (d *Disk) WriteBack() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.eachFile("", func(_ string, n *node) {
		if d.random.IntN(2) == 0 {
			return
		}
		// The lengths land first, so that the pages have somewhere to go.
		n.durable = n.durableAfter(len(n.lengths))
		n.lengths = nil
		n.durable = n.survivors(d.pageBytes, luck{d.random, 0.5})
	})
}
