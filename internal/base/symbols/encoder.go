package symbols

import "slices"

// An Encoder encodes with one table, always by the longest symbol that matches. It is safe for concurrent use.
type Encoder struct {
	// nodes is a trie of the table's texts, as a double array. The node of the single byte b is nodes[b].
	nodes []node
}

// A node stands for a prefix of a text. Its child for the byte b is at base+b, if the node there names it as parent.
type node struct {
	base   int32
	parent int32
	// number and length are those of the longest text that is a prefix of the node's own.
	number uint16
	length uint8
}

// Values of parent that are no node's index.
const (
	vacant = -1
	root   = -2
)

// Encoder builds an encoder, which takes about a millisecond for a full table. Keep it for all of a file's messages.
func (t *Table) Encoder() *Encoder {
	b := trieBuilder{table: t, firstVacant: literals}
	b.extend(literals)
	for first := range literals {
		b.nodes[first] = node{parent: root, number: uint16(first), length: 1}
	}
	for _, g := range b.groups(literals, len(t.texts), 0) {
		b.addChildren(int(g.next), g.from, g.to, 1)
	}
	return &Encoder{nodes: b.nodes}
}

// Append appends the code of src to dst.
func (e *Encoder) Append(dst, src []byte) []byte {
	for len(src) > 0 {
		first, length := e.longest(src)
		src = src[length:]
		if len(src) == 0 {
			return append(dst, byte(first), byte(first>>8))
		}
		second, length := e.longest(src)
		src = src[length:]
		pair := first | second<<codeBits
		dst = append(dst, byte(pair), byte(pair>>8), byte(pair>>16))
	}
	return dst
}

// longest returns the number and length of the longest text that src begins with. src is not empty.
func (e *Encoder) longest(src []byte) (number, length int) {
	nodes := e.nodes
	at := int32(src[0])
	for _, b := range src[1:] {
		child := nodes[at].base + int32(b)
		if nodes[child].parent != at {
			break
		}
		at = child
	}
	return int(nodes[at].number), int(nodes[at].length)
}

// codeSize is the size in bytes of a code of so many numbers.
func codeSize(numbers int) int {
	return (numbers*codeBits + 7) / 8
}

// trieBuilder lays a table's trie out. Every base is followed by at least 256 nodes, so no step leaves the array.
type trieBuilder struct {
	table       *Table
	nodes       []node
	firstVacant int // where the search for a base begins
}

// A group is a range of symbols that agree up to and including the byte next.
type group struct {
	next     byte
	from, to int
}

// groups splits a range of symbols, which are all longer than depth, by their byte at depth.
func (b *trieBuilder) groups(from, to, depth int) []group {
	var groups []group
	for number := from; number < to; number++ {
		next := b.table.texts[number][depth]
		if len(groups) == 0 || groups[len(groups)-1].next != next {
			groups = append(groups, group{next: next, from: number})
		}
		groups[len(groups)-1].to = number + 1
	}
	return groups
}

// addChildren builds what lies below a node, from the range of symbols that begin with its depth bytes.
func (b *trieBuilder) addChildren(parent, from, to, depth int) {
	if int(b.table.lengths[from]) == depth {
		b.nodes[parent].number = uint16(from)
		b.nodes[parent].length = uint8(depth)
		from++
	}
	if from == to {
		return
	}
	groups := b.groups(from, to, depth)
	base := b.findBase(groups)
	b.nodes[parent].base = int32(base)
	child := node{parent: int32(parent), number: b.nodes[parent].number, length: b.nodes[parent].length}
	for _, g := range groups {
		b.nodes[base+int(g.next)] = child
	}
	for _, g := range groups {
		b.addChildren(base+int(g.next), g.from, g.to, depth+1)
	}
}

// findBase returns the lowest base at which every group's node is vacant.
func (b *trieBuilder) findBase(groups []group) int {
	for b.firstVacant < len(b.nodes) && b.nodes[b.firstVacant].parent != vacant {
		b.firstVacant++
	}
	for base := b.firstVacant - int(groups[0].next); ; base++ {
		b.extend(base + literals)
		isTaken := func(g group) bool { return b.nodes[base+int(g.next)].parent != vacant }
		if !slices.ContainsFunc(groups, isTaken) {
			return base
		}
	}
}

func (b *trieBuilder) extend(length int) {
	for len(b.nodes) < length {
		b.nodes = append(b.nodes, node{parent: vacant})
	}
}
