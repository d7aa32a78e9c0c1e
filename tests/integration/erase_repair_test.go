package integration_test

import (
	"path/filepath"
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
