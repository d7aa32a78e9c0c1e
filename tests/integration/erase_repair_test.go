package integration_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
)

// damageRetirement flips a bit in the body of the log's one retirement.
func damageRetirement(t *testing.T, dir string) {
	t.Helper()
	for _, path := range must(filepath.Glob(filepath.Join(dir, commitlog.Dir, "0*")))(t) {
		var body string
		check(t, commitlog.WalkFile(vfs.OS{}, path, commitlog.Visitor{Record: func(r *commitlog.Record) error {
			if r.Kind == commitlog.KindRetire {
				body = string(r.Body)
			}
			return nil
		}}))
		if body != "" {
			damageAfter(t, filepath.Join(dir, commitlog.Dir), body[:len(body)-1])
			return
		}
	}
	t.Fatal("the log has no retirement")
}

func TestRepairKeepsTheOffsetsOfErasedQueues(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*testing.T, string){
		"the retirement": damageRetirement,
		"a message":      func(t *testing.T, dir string) { damageAfter(t, dir, "a victim") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, braid.Options{})
			s.put("chat", "public", text("a victim of damage"))
			s.putBatch("chat", "SECRET:bob", text("a"), text("b"))
			check(t, s.Queue("chat", "SECRET:bob").Delete(t.Context()))
			check(t, s.Erase(t.Context()))
			check(t, s.Close())
			damage(t, s.dir)
			must(braid.Repair(t.Context(), s.dir, braid.Options{}))(t)
			s = openStore(t, s.dir, braid.Options{})
			s.wantNoSecret()
			wantEqual(t, "the next offset", s.put("chat", "SECRET:bob", text("c")).Offset, 2)
		})
	}
}

// The mark that has killed some versions is lost with the views, and the one that says that their key is dead is not.
func TestAMessageThatARepairBringsBackIsFoundByItsKey(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.putBatch("t", "DAMAGED", slices.Repeat([]braid.Message{keyed("k", "v")}, 100)...)
	s.putBatch("t", "other", keyed("k", "v"))
	must(s.DeleteKey(t.Context(), "t", []byte("k")))(t)
	check(t, s.Close())
	path := must(filepath.Glob(filepath.Join(s.dir, commitlog.Dir, "0*")))(t)[0]
	for range 2 { // the queue's stub, and then its mark
		flipBit(t, path, int64(bytes.LastIndex(must(os.ReadFile(path))(t), []byte("DAMAGED"))))
	}
	check(t, os.Remove(filepath.Join(s.dir, "checkpoint")))
	must(braid.Repair(t.Context(), s.dir, braid.Options{}))(t)
	s = openStore(t, s.dir, async)
	wantEqual(t, "messages that are back", len(readAll(t, s.Queue("t", "DAMAGED"))), 100)
	wantEqual(t, "messages that the key finds", must(s.DeleteKey(t.Context(), "t", []byte("k")))(t), 100)
}

func TestADamagedVersionStopsNoLookupOnceItIsDeleted(t *testing.T) {
	t.Parallel()
	s := newStore(t, async)
	s.putBatch("t", "q", keyed("k", "older"), keyed("k", "DAMAGE"))
	s.damageAt()
	wantError(t, "Latest", errorOf(s.Latest(t.Context(), "t", []byte("k"))), braid.ErrDamaged)
	must(s.Queue("t", "q").DeleteAt(t.Context(), 1))(t)
	wantEqual(t, "Latest", string(must(s.Latest(t.Context(), "t", []byte("k")))(t)[0].Body), "older")
}
