package cleaner

import (
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
)

func TestAnEndFinishesEveryEarlierErasure(t *testing.T) {
	mark := func(kind commitlog.Kind, at commitlog.Position, offset commitlog.Offset) compaction.MarkRef {
		return compaction.MarkRef{Location: commitlog.Location{Position: at}, Kind: kind, Offset: offset}
	}
	// The start at 200 has left the log, and the one at 300 has come during the erasure.
	first, late, end := mark(commitlog.KindErase, 100, 0), mark(commitlog.KindErase, 300, 0), mark(commitlog.KindErased, 400, 200)
	if begun := unfinished([]compaction.MarkRef{first, end}); begun != 0 {
		t.Errorf("the erasure at %d is unfinished", begun)
	}
	if begun := unfinished([]compaction.MarkRef{first, late, end}); begun != 300 {
		t.Errorf("the unfinished erasure is at %d, want 300", begun)
	}
}
