package view_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"testing"
	"testing/synctest"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewtest"
)

type layers = view.Layers[*view.Keyed[[]byte], *view.Table]

// A bodies is the least view there can be: the last body of each queue.
type bodies struct {
	*view.Stack[*view.Keyed[[]byte], *view.Table]
}

func newBodies(directory *view.Directory) bodies {
	return bodies{view.NewStack(directory, view.Format[*view.Keyed[[]byte], *view.Table]{
		New: func() *view.Keyed[[]byte] {
			return view.NewKeyed(directory.Hash(), func(w *view.Writer, body *[]byte) { w.Put(*body) })
		},
		Apply: view.OneByOne(func(m *view.Keyed[[]byte], r *commitlog.Record) {
			*m.Edit(string(r.Queue)) = r.Body
			m.Done()
		}),
		Open: view.OpenTable,
		Merge: func(w *view.Writer, tables []*view.Table, _ *commitlog.RemovedSet) error {
			return view.MergeTables(w, directory.Hash(), tables, func(_ []byte, values []view.Section) error {
				w.PutSection(values[len(values)-1])
				return nil
			})
		},
	})}
}

func (b bodies) put(key string, body []byte) {
	b.Apply([]commitlog.Record{{Queue: commitlog.QueueName(key), Body: body}})
}

// mustHold checks a key's value in the newest file. A nil value is a missing key.
func (b bodies) mustHold(t *testing.T, l *layers, key string, want []byte) {
	t.Helper()
	value, found, err := l.Files[0].Get(key, b.Directory().Hash().OfString(key))
	viewtest.Must(t, err)
	if got, err := value.Read(0, value.Len()); found != (want != nil) || !bytes.Equal(got, want) || err != nil {
		t.Fatalf("%q: got %d bytes, %t, %v, want %d", key, len(got), found, err, len(want))
	}
}

var everything = view.Merging{All: true, MaxBytes: math.MaxInt64}

// The sizes cross the edges of chunks, and the last those of the writer's buffer.
func TestTableHoldsValuesOfAnySize(t *testing.T) {
	viewtest.EachHash(t, func(t *testing.T, hash view.Hash) {
		b, want := newBodies(viewtest.Directory("bodies", hash)), map[string][]byte{"absent": nil, "": nil}
		for i := range 300 {
			size := i + 1
			if i == 299 {
				size = 600_000
			}
			key := fmt.Sprint(i % 200)
			want[key] = bytes.Repeat([]byte{byte(i)}, size)
			if b.put(key, want[key]); i%100 == 99 {
				viewtest.Flush(t, b)
			}
		}
		_, err := b.Merge(t.Context(), everything)
		viewtest.Must(t, errors.Join(err, b.Check()))
		viewtest.Must(t, b.Read(func(l *layers) error {
			for key, body := range want {
				b.mustHold(t, l, key, body)
			}
			return nil
		}))
	})
}

func TestFilesStayLogarithmicallyMany(t *testing.T) {
	disk := viewtest.NewDisk()
	b := newBodies(view.NewDirectory(viewtest.Env(disk, view.KeyedHash(viewtest.ID)), "bodies"))
	for n := uint(1); n <= 300; n++ {
		b.put(fmt.Sprintf("%03d", n), make([]byte, 500))
		viewtest.Flush(t, b)
		_, err := b.Merge(t.Context(), view.Merging{MaxBytes: math.MaxInt64})
		viewtest.Must(t, errors.Join(err, b.Directory().Sweep(nil)))
		if got, most := len(disk.Files()), 2*bits.Len(n); got > most {
			t.Fatalf("%d flushes leave %d files, want at most %d", n, got, most)
		}
	}
}

func TestMergeKeepsToMaxBytesAndToItsContext(t *testing.T) {
	b := newBodies(viewtest.Directory("bodies", viewtest.Constant))
	for i := range 6 {
		b.put(fmt.Sprint(i), []byte("body"))
		viewtest.Flush(t, b)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := b.Merge(cancelled, everything); !errors.Is(err, context.Canceled) || len(b.Files()) != 6 {
		t.Errorf("cancelled: got %v and %d files", err, len(b.Files()))
	}
	if _, err := b.Merge(t.Context(), view.Merging{All: true, MaxBytes: 2 * b.Files()[0].Bytes}); err != nil || len(b.Files()) != 3 {
		t.Errorf("in pairs: got %v and %d files", err, len(b.Files()))
	}
}

func TestRunningQueryKeepsItsFiles(t *testing.T) {
	disk := viewtest.NewDisk()
	disk.KeepsOpenFiles = true
	b := newBodies(view.NewDirectory(viewtest.Env(disk, viewtest.Constant), "bodies"))
	b.put("key", []byte("body"))
	viewtest.Flush(t, b)
	viewtest.Must(t, b.Read(func(l *layers) error {
		for range 3 {
			b.put("key", []byte("more"))
			viewtest.Flush(t, b)
		}
		merged, err := b.Merge(t.Context(), view.Merging{MaxBytes: math.MaxInt64})
		if !merged {
			t.Error("no merge was due")
		}
		b.Close()
		viewtest.Must(t, errors.Join(err, b.Directory().Sweep(nil)))
		if open := disk.InUse(); len(open) != 1 || open[0] != "/bodies/000000000001" {
			t.Errorf("got %v mapped, want the query's file alone", open)
		}
		b.mustHold(t, l, "key", []byte("body"))
		return nil
	}))
	viewtest.Must(t, b.Directory().Sweep(nil))
	if err := b.Read(nil); !errors.Is(err, errs.Closed) || len(disk.Files()) != 0 {
		t.Errorf("afterwards: got %v, with %d files", err, len(disk.Files()))
	}
}

func TestMergeOfEverythingOutwaitsQueries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := viewtest.NewDisk()
		b := newBodies(view.NewDirectory(viewtest.Env(disk, viewtest.Constant), "bodies"))
		b.put("key", []byte("body"))
		viewtest.Flush(t, b)
		swept := make(chan error, 1)
		viewtest.Must(t, b.Read(func(*layers) error {
			go func() {
				_, err := b.Merge(t.Context(), everything)
				swept <- errors.Join(err, b.Directory().Sweep(nil))
			}()
			synctest.Wait()
			return nil
		}))
		viewtest.Must(t, <-swept)
		if _, left := disk.Files()["/bodies/000000000001"]; left {
			t.Error("the sweep after the merge has left the file that a query was reading")
		}
	})
}
