package symbols

import (
	"bytes"
	"slices"

	"github.com/braidlog/braid/internal/base/pace"
)

// Train encodes the samples in rounds. After each it keeps the symbols that were used most, and adds the most frequent
// strings of two adjacent texts. The table grows by steps, since short symbols chosen all at once crowd out long ones.
const (
	rounds          = 8
	symbolsPerRound = maxSymbols / 6
)

// Train returns a table for messages that are like the samples and have totalBytes in all. It returns nil if the
// table would save less than a tenth of those bytes, with its stored form counted, and with each message whose code is
// no smaller kept as it is. The result depends on nothing but the samples and totalBytes.
//
// A sample is one message. The time is proportional to their bytes, of which 256 to 512 KiB fill a table well.
func Train(samples [][]byte, totalBytes int64, pacer *pace.Pacer) *Table {
	sampleBytes := 0
	for _, sample := range samples {
		sampleBytes += len(sample)
	}
	if sampleBytes == 0 || totalBytes <= 0 || looksRandom(samples) {
		return nil
	}
	tr := trainer{samples: samples, scale: float64(totalBytes) / float64(sampleBytes), pacer: pacer}
	table := newTable(0)
	for round := range rounds {
		tr.count(table)
		candidates := append(tr.used(table), tr.joined(table)...)
		table = choose(candidates, min(maxSymbols, (round+1)*symbolsPerRound))
	}
	tr.count(table)
	table = choose(tr.used(table), maxSymbols)
	tr.count(table)
	size := float64(tr.encodedBytes)*tr.scale + float64(len(table.AppendTo(nil)))
	if size > 0.9*float64(totalBytes) {
		return nil
	}
	return table
}

// looksRandom reports whether pairs of adjacent bytes repeat too seldom for any table to gain. To save a tenth, a
// table's symbols must cover two fifths of the pairs, so that two pairs are equal about once in 24,000 times or more
// often. In random bytes they are equal once in 65,536 times.
func looksRandom(samples [][]byte) bool {
	seen := make([]uint32, 1<<16)
	var pairs, equal uint64
	for _, sample := range samples {
		for i := 1; i < len(sample); i++ {
			pair := int(sample[i-1])<<8 | int(sample[i])
			equal += uint64(seen[pair])
			seen[pair]++
			pairs++
		}
	}
	comparisons := float64(pairs) * float64(pairs) / 2
	return float64(equal) <= comparisons/(1<<15)
}

// A trainer holds what the last encoding of the samples showed.
type trainer struct {
	samples [][]byte
	scale   float64 // the bytes of all messages for each byte of the samples
	pacer   *pace.Pacer

	uses         [1 << codeBits]int // by number
	pairs        []uint32           // every two adjacent numbers, the first in the high bits
	encodedBytes int
}

// A candidate is a string that may become a symbol.
type candidate struct {
	text   [maxSymbolLen]byte
	length int
	uses   int
}

// count encodes the samples with a table.
func (tr *trainer) count(table *Table) {
	encoder := table.Encoder()
	clear(tr.uses[:])
	tr.pairs = tr.pairs[:0]
	tr.encodedBytes = 0
	for _, sample := range tr.samples {
		numbers, previous := 0, 0
		for rest := sample; len(rest) > 0; numbers++ {
			number, length := encoder.longest(rest)
			rest = rest[length:]
			tr.uses[number]++
			if numbers > 0 {
				tr.pairs = append(tr.pairs, uint32(previous<<codeBits|number))
			}
			previous = number
		}
		tr.pacer.Count(numbers)
		tr.encodedBytes += min(codeSize(numbers), len(sample))
	}
}

// pays reports whether a symbol that the samples use so often saves more than it adds to the stored table. Each use
// saves at least one number. A string that occurs once is no evidence that it will occur again.
func (tr *trainer) pays(uses, length int) bool {
	return uses > 1 && float64(uses-1)*tr.scale*codeBits/8 > float64(length+1)
}

// used returns the table's symbols that pay.
func (tr *trainer) used(table *Table) []candidate {
	var candidates []candidate
	for number := literals; number < len(table.texts); number++ {
		uses, length := tr.uses[number], int(table.lengths[number])
		if tr.pays(uses, length) {
			candidates = append(candidates, candidate{table.texts[number], length, uses})
		}
	}
	return candidates
}

// joined returns the strings that pay among those made of two adjacent texts, cut to the longest symbol's length.
func (tr *trainer) joined(table *Table) []candidate {
	sortPairs(tr.pairs)
	var candidates []candidate
	for rest := tr.pairs; len(rest) > 0; {
		pair := rest[0]
		uses := 1
		for uses < len(rest) && rest[uses] == pair {
			uses++
		}
		rest = rest[uses:]
		tr.pacer.Count(1)
		first, second := int(pair>>codeBits), int(pair&codeMask)
		length := min(int(table.lengths[first]+table.lengths[second]), maxSymbolLen)
		if table.lengths[first] == maxSymbolLen || !tr.pays(uses, length) {
			continue
		}
		c := candidate{table.texts[first], length, uses}
		copy(c.text[table.lengths[first]:], table.text(second))
		candidates = append(candidates, c)
	}
	return candidates
}

// sortPairs is a radix sort with a pass for each of a pair's numbers. The second pass leaves the result in pairs.
func sortPairs(pairs []uint32) {
	from, to := pairs, make([]uint32, len(pairs))
	for _, shift := range []int{0, codeBits} {
		var next [1<<codeBits + 1]int
		for _, pair := range from {
			next[pair>>shift&codeMask+1]++
		}
		for number := 1; number < len(next); number++ {
			next[number] += next[number-1]
		}
		for _, pair := range from {
			number := pair >> shift & codeMask
			to[next[number]] = pair
			next[number]++
		}
		from, to = to, from
	}
}

// mostUsed returns, in no order, the candidates that have the most uses. Of equals it takes the first.
func mostUsed(candidates []candidate, limit int) []candidate {
	if len(candidates) <= limit {
		return candidates
	}
	uses := make([]int, len(candidates))
	for i, c := range candidates {
		uses[i] = c.uses
	}
	slices.Sort(uses)
	least := uses[len(uses)-limit]
	var above, equal []candidate
	for _, c := range candidates {
		if c.uses > least {
			above = append(above, c)
		} else if c.uses == least {
			equal = append(equal, c)
		}
	}
	return append(above, equal[:limit-len(above)]...)
}

// choose returns a table of the most used candidates, up to a limit.
func choose(candidates []candidate, limit int) *Table {
	candidates = mostUsed(candidates, limit)
	slices.SortFunc(candidates, compareTexts)
	candidates = slices.CompactFunc(candidates, func(a, b candidate) bool { return compareTexts(a, b) == 0 })
	table := newTable(len(candidates))
	for _, c := range candidates {
		table.add(c.text[:c.length])
	}
	return table
}

func compareTexts(a, b candidate) int {
	return bytes.Compare(a.text[:a.length], b.text[:b.length])
}
