package storedir_test

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/storedir"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

var divergedSegments = map[string]string{
	commitlog.Segment{}.String():          "sealed",
	commitlog.Segment{Base: 100}.String(): "active",
}

func setAside(d storedir.Dir) error {
	_, err := d.SetAsideLog("label")
	return err
}

func filesUnder(disk *simfs.Disk, prefix string) map[string]string {
	files := map[string]string{}
	for path, data := range disk.Files() {
		if name, inside := strings.CutPrefix(path, prefix); inside {
			files[name] = string(data)
		}
	}
	return files
}

func TestALogIsSetAsideWholeAndOnce(t *testing.T) {
	disk := simfs.New(1, 512)
	must(t, fill(disk, "/s/commitlog", divergedSegments))
	unlinkable := disk.Kill()
	unlinkable.Before = func(op simfs.Op) error {
		if op.Verb == simfs.Link {
			return errors.ErrUnsupported
		}
		return nil
	}
	for _, left := range append(crashes(t, disk, setAside), disk, unlinkable) {
		must(t, setAside(storeOn(left)))
		left = left.PowerCutKeeping(0)
		kept := filesUnder(left, "/s/diverged-label/commitlog/")
		if !maps.Equal(kept, divergedSegments) || len(filesUnder(left, "/s/diverged")) != len(kept) {
			t.Fatalf("the directory holds %v", filesUnder(left, "/s/"))
		}
		if err := storeOn(left).CheckDiverged(); !errors.Is(err, errs.Diverged) {
			t.Fatalf("got %v, want %v", err, errs.Diverged)
		}
	}
}
