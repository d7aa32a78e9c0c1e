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

func TestFiltersPassEveryKeyAndFewOthers(t *testing.T) {
	const keys, strangers = 4000, 10_000
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]entry, keys)
	for i := range entries {
		entries[i] = entry{word: keyBits(random.Uint64()), position: commitlog.Position(i)}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.word, b.word) })
	for _, sizedFor := range []int64{keys, 50 * keys} {
		stack := view.NewStack(viewtest.Folder(Name, nil), view.Format[sparse, *file]{
			New: func() sparse { return sparse{entries, sizedFor} }, Open: openFile,
		})
		defer stack.Close()
		viewtest.Flush(t, stack)
		viewtest.Must(t, stack.Read(func(l *view.Layers[sparse, *file]) error {
			f, passed := l.Files[0], 0
			for _, e := range entries {
				got, err := f.find(&probe{word: e.word, below: math.MaxInt64, limit: 2}, nil)
				if err != nil || !slices.Equal(got, []commitlog.Position{e.position}) {
					t.Fatalf("sized for %d: the key at %d finds %v, %v", sizedFor, e.position, got, err)
				}
			}
			for range strangers {
				w := keyBits(random.Uint64())
				if start, end := candidates(f.slots.Peek(f.slotAt(w), slotReadBytes), w); start < end {
					passed++
				}
			}
			if slots := f.slots.Len() / slotBytes; slots > keys/entriesPerSlot || passed > strangers/10 {
				t.Errorf("sized for %d: %d slots pass %d of %d absent keys", sizedFor, slots, passed, strangers)
			}
			return nil
		}))
	}
}
