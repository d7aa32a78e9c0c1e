package integration_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/retired"
)

func TestAnImportedRetirementLasts(t *testing.T) {
	t.Parallel()
	// Each step takes a closed store, and returns the directory of the store that it leaves.
	for name, step := range map[string]func(t *testing.T, dir string) string{
		"a restart": func(_ *testing.T, dir string) string { return dir },
		"cleaning and a rebuild": func(t *testing.T, dir string) string {
			s := openStore(t, dir, async)
			s.putBatch("chat", "other", numbered(100)...)
			check(t, s.Queue("chat", "other").Delete(t.Context()))
			check(t, s.Erase(t.Context()))
			s.reopenFromLog()
			check(t, s.Close())
			return dir
		},
		"a repair": func(t *testing.T, dir string) string {
			damageRetirement(t, dir)
			must(braid.Repair(t.Context(), dir, async))(t)
			s := openStore(t, dir, async)
			s.reopenFromLog()
			check(t, s.Close())
			return dir
		},
		"a backup and a restore": func(t *testing.T, dir string) string {
			backup, restored := filepath.Join(t.TempDir(), "backup"), filepath.Join(t.TempDir(), "restored")
			must(braid.Backup(t.Context(), dir, backup, async))(t)
			must(braid.Restore(t.Context(), backup, restored, time.Time{}, async))(t)
			return restored
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, key := newStore(t, async), retired.Key{1}
			part := retired.Part{Key: key, Next: map[retired.Digest]commitlog.Offset{
				key.DigestOf(commitlog.JoinName("chat", "erased")): 87,
			}}
			must(engine.Of(s.Store).Submit(t.Context(), &command.Command{Records: part.Records()}, nil))(t)
			s.put("chat", "kept", text("a"))
			check(t, s.Close())
			dir := step(t, s.dir)
			must(braid.Verify(t.Context(), dir, async))(t)
			wantEqual(t, "the next offset", openStore(t, dir, async).put("chat", "erased", text("b")).Offset, 87)
		})
	}
}
