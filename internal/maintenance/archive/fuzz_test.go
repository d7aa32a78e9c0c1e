package archive

import (
	"bytes"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
)

func exampleManifest() *manifest {
	return &manifest{
		End: 100, StoredAt: 5, Ancestors: []point{pointOf(0, 0, 40)}, Cleaned: []interval{{1, 2}},
		Files: []file{{plainName(0), []piece{{strings.Repeat("ab", digestBytes), 100}}}},
	}
}

// FuzzListing takes each line for a key. Whatever those are, a plan covers its run without a hole.
func FuzzListing(f *testing.F) {
	base := baseName{point: pointOf(1, 7, 100)}
	first := chunk{from: base.point, start: 100, to: pointOf(1, 7, 200), earliest: 5, latest: 9}
	second := chunk{from: pointOf(1, 7, 150), start: 222, to: pointOf(2, 8, 300), earliest: -1, endsErasure: true}
	keys := []string{base.key(), base.key() + completeSuffix, first.key(), second.key(), exampleManifest().Files[0].Pieces[0].key()}
	f.Add(strings.Join(keys, "\n"))
	f.Fuzz(func(t *testing.T, text string) {
		var objects []Object
		for key := range strings.SplitSeq(text, "\n") {
			objects = append(objects, Object{Key: key, Bytes: 1 << 40})
		}
		c := catalogOf(objects, time.Time{})
		for _, b := range c.bases {
			b.manifest = exampleManifest()
			b.End = b.Position
		}
		for _, h := range c.histories() {
			h.spans(c)
			h.merges(c, 1000)
			c.needless(h, time.Hour)
			p, err := h.planFor(7, c.now)
			if err != nil {
				continue
			}
			var fetch fetch
			fetch.layOut(h, p.run)
			for _, transfer := range fetch.transfers {
				if transfer.skip < 0 || transfer.bytes <= 0 {
					t.Fatalf("the plan has %+v", transfer)
				}
			}
		}
	})
}

func FuzzManifest(f *testing.F) {
	text, err := json.Marshal(exampleManifest())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text)
	f.Add(bytes.Replace(text, []byte(`"name":"`), []byte(`"name":"../`), 1))
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := decodeManifest(baseName{point: pointOf(1, 7, 100)}, text)
		if err != nil {
			return
		}
		for _, file := range m.Files {
			if filepath.Base(file.Name) != file.Name {
				t.Fatalf("a restore would write to %q", file.Name)
			}
		}
	})
}

func FuzzObject(f *testing.F) {
	object, err := encodeJSON("key", "contents")
	if err != nil {
		f.Fatal(err)
	}
	f.Add("key", object)
	f.Add("another", object)
	f.Fuzz(func(t *testing.T, key string, object []byte) {
		var contents []byte
		err := decodeObject(key, bytes.NewReader(object), int64(len(object)), nil, func(r io.Reader) (err error) {
			contents, err = io.ReadAll(r)
			return err
		})
		if err != nil {
			return
		}
		var e encoder
		copy(e.contents(len(contents)), contents)
		if again, err := e.encode(key, len(contents)); err != nil || !bytes.Equal(again, object) {
			t.Fatalf("%q was taken for %q", object, again)
		}
	})
}

func FuzzCheckBatch(f *testing.F) {
	seal, _ := commitlog.EncodeRoll(commitlog.StoreID{}, commitlog.Origin, 1)
	f.Add(seal)
	f.Fuzz(func(t *testing.T, b []byte) {
		batch, state := commitlog.CheckBatch(commitlog.StoreID{}, b, commitlog.Origin)
		if state != commitlog.WholeBatch {
			return
		}
		if _, state := commitlog.CheckBatch(commitlog.StoreID{}, b[:batch.Bytes-1], commitlog.Origin); state != commitlog.ShortBatch {
			t.Fatalf("all but the last byte of a batch have the state %d", state)
		}
	})
}
