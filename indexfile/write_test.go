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

// A sparse layer is written as by a merge that has dropped entries: into slots that were sized for more.
type sparse struct {
	entries  []entry
	sizedFor int64
}

func (sparse) Empty() bool { return false }

func (s sparse) Encode(w *view.Writer) error {
	out := newFileWriter(w, s.sizedFor)
	for _, e := range s.entries {
		out.add(e)
	}
	return out.finish()
}

// readSparse writes the entries, which it sorts, as one file, and calls read with that.
func readSparse(t *testing.T, entries []entry, sizedFor int64, read func(*file)) {
	t.Helper()
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.word.group(), b.word.group()), cmp.Compare(b.position, a.position))
	})
	stack := view.NewStack(viewtest.Directory(Name, nil), view.Format[sparse, *file]{
		New: func() sparse { return sparse{entries, sizedFor} }, Open: openFile,
	})
	defer stack.Close()
	viewtest.Flush(t, stack)
	viewtest.Must(t, stack.Read(func(l *view.Layers[sparse, *file]) error {
		read(l.Files[0])
		return nil
	}))
}

// wantEachFound looks for every entry in its own queue, where it has to be its key's only one.
func wantEachFound(t *testing.T, f *file, entries []entry) {
	t.Helper()
	for _, e := range entries {
		got, err := f.find(&probe{word: e.word, oneQueue: true, below: math.MaxInt64, limit: 2}, nil)
		if err != nil || len(got) != 1 || got[0].Position != e.position {
			t.Fatalf("in %d slots, the key at %d finds %v, %v", f.slots.Len()/slotBytes, e.position, got, err)
		}
	}
}

func TestFiltersPassEveryKeyAndFewOthers(t *testing.T) {
	const keys, strangers = 4000, 10_000
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]entry, keys)
	for i := range entries {
		entries[i] = entry{word: keyBits(random.Uint64()), position: commitlog.Position(i)}
	}
	for _, sizedFor := range []int64{keys, 50 * keys} {
		readSparse(t, entries, sizedFor, func(f *file) {
			wantEachFound(t, f, entries)
			passed := 0
			for range strangers {
				w := keyBits(random.Uint64())
				if start, end := candidates(f.slots.Peek(f.slotAt(w), slotReadBytes), w); start < end {
					passed++
				}
			}
			if slots := f.slots.Len() / slotBytes; slots > keys/entriesPerSlot || passed > strangers/10 {
				t.Errorf("sized for %d: %d slots pass %d of %d absent keys", sizedFor, slots, passed, strangers)
			}
		})
	}
}

func TestThinnedSlotsKeepLookupKeysAndCopies(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var entries []entry
	copies := 0
	for range 200 {
		key := keyBits(random.Uint64())
		for _, group := range []word{key, key | lookupBit} {
			queues := random.IntN(2 * scanEntries)
			if queues > scanEntries {
				copies += queues
			}
			for queue := range queues {
				entries = append(entries, entry{word: group | word(queue), position: commitlog.Position(len(entries))})
			}
		}
	}
	readSparse(t, entries, 50*int64(len(entries)), func(f *file) {
		if want, slots := int64(len(entries)+copies), f.slots.Len()/slotBytes; f.count() != want || slots > want/entriesPerSlot {
			t.Errorf("%d entries in %d slots, want %d in at most %d", f.count(), slots, want, want/entriesPerSlot)
		}
		wantEachFound(t, f, entries)
	})
}
