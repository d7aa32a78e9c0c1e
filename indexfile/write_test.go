package indexfile

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewtest"
)

// A given layer is entries in a file's order.
type given []entry

func (given) Empty() bool { return false }

func (g given) Encode(w *view.Writer) error {
	out := fileWriter{w: w}
	for i := range g {
		out.add(&g[i])
	}
	return out.finish()
}

// readAsFile writes the entries, which it sorts, as one file, and calls read with that and its size.
func readAsFile(t *testing.T, entries []entry, read func(f *file, bytes int64)) {
	t.Helper()
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.word.group(), b.word.group()), cmp.Compare(b.position, a.position))
	})
	stack := view.NewStack(viewtest.Directory(Name, nil), view.Format[given, *file]{
		New: func() given { return entries }, Open: openFile,
	})
	defer stack.Lifecycle().Close()
	viewtest.Flush(t, stack.Lifecycle())
	viewtest.Must(t, stack.Read(func(l *view.Layers[given, *file]) error {
		read(l.Files[0], stack.Lifecycle().Files()[0].Bytes)
		return nil
	}))
}

// wantAll checks that a file gives back its entries in order, and finds each in its own queue.
func wantAll(t *testing.T, f *file, entries []entry) {
	t.Helper()
	s := source{parts: f.parts}
	for _, e := range entries {
		if ok, err := s.advance(); !ok || s.head != e {
			t.Fatalf("got %+v, %v, want %+v", s.head, err, e)
		}
		p := probe{word: e.word, oneQueue: true, dedupeOnly: e.dedupe, below: e.position + 1, last: math.MaxUint32, limit: 1}
		got, err := f.find(&p, nil)
		if err != nil || len(got) != 1 || got[0].Position != e.position {
			t.Fatalf("the key at %d finds %v, %v", e.position, got, err)
		}
	}
	if ok, err := s.advance(); ok || err != nil {
		t.Fatalf("after the last entry: %+v, %v", s.head, err)
	}
}

func TestFiltersPassEveryKeyAndFewOthers(t *testing.T) {
	const keys, strangers = 2*partEntries + 100, 20_000
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]entry, keys)
	for i := range entries {
		entries[i] = entry{word: keyWord(random.Uint64()), position: commitlog.Position(140 * i), second: uint32(i / 100)}
	}
	readAsFile(t, entries, func(f *file, bytes int64) {
		wantAll(t, f, entries)
		passed := 0
		for range strangers {
			g := keyWord(random.Uint64()).group()
			passes, err := f.parts[min(f.partFor(g), len(f.parts)-1)].filter.Passes(uint64(g))
			viewtest.Must(t, err)
			if passes {
				passed++
			}
		}
		if passed > strangers/60 || bytes > 12*keys {
			t.Errorf("%d keys take %d bytes, and pass %d of %d absent ones", keys, bytes, passed, strangers)
		}
	})
}

// Some groups are crowded, some in one queue, and one goes on over three parts. The fields reach their full widths.
func TestGroupsOfAnySizeKeepEveryField(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var entries []entry
	add := func(g word, count, queues int) {
		for range count {
			entries = append(entries, entry{
				word: g | word(random.IntN(queues)), position: commitlog.Position(random.Int64N(1 << 62)),
				second: random.Uint32(), dedupe: random.IntN(4) == 0,
			})
		}
	}
	add(keyWord(random.Uint64()), 2*partEntries, 1000)
	add(keyWord(0), 1, 1)
	add(keyWord(math.MaxUint64)|lookupBit, 1, 1)
	for range 100 {
		key := keyWord(random.Uint64())
		add(key, random.IntN(2*scanEntries), 1+random.IntN(2)*int(queueMask))
		add(key|lookupBit, random.IntN(2*scanEntries), 1+random.IntN(3))
	}
	readAsFile(t, entries, func(f *file, _ int64) { wantAll(t, f, entries) })
}
