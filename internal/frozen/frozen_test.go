package frozen_test

import (
	"testing"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/frozen"
	"github.com/braidlog/braid/internal/simfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWriterCanReplaceTheCheckpointOfAFrozenStore(t *testing.T) {
	disk := simfs.New(1, 512)
	disk.KeepsOpenFiles = true
	c := engine.Defaults("/s")
	c.FS = disk
	e, err := engine.Open(c)
	must(t, err)
	must(t, e.Close())
	parts, err := engine.Inspect(c)
	must(t, err)
	defer parts.Log.Close()
	before, _, err := parts.Checkpoint()
	must(t, err)
	must(t, checkpoint.Write(disk, c.Dir, before))

	s, err := frozen.Freeze(t.Context(), c)
	must(t, err)
	defer s.Close()
	later := *before
	later.Position++
	must(t, checkpoint.Write(disk, c.Dir, &later))
	if seen, err := checkpoint.Read(s, parts.Dir.Path); !before.Equal(seen) {
		t.Errorf("the frozen store has the checkpoint %+v, want %+v: %v", seen, before, err)
	}
}
