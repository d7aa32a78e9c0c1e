package crashtest

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

func TestPowerCuts(t *testing.T) {
	ctx := interruptible(t)
	inBothModes(t, func(t *testing.T, async bool) {
		disk := newExt4Disk(t)
		c := newCampaign(campaignConfig(t, disk.dir, rounds(*cutsFlag, 6, 2), async), disk)
		_, err := c.run(ctx)
		t.Logf("rounds that tested cleaning: %+v", c.coverage)
		must(t, err)
	})
}

// The cuts prove something only if they destroy what was not synced, and if the audit would notice.
func TestPowerCutsTakeUnsyncedMessages(t *testing.T) {
	ctx := interruptible(t)
	disk := newExt4Disk(t)
	for attempt := range 5 { // a cut may happen to follow a sync
		o := orders{Dir: filepath.Join(disk.dir, strconv.Itoa(attempt)), Async: true, Workload: 1, Operations: math.MaxInt}
		j, err := crashSession(ctx, o, crashPoint{phase: writing, operations: maxOperations}, disk)
		must(t, err)
		must(t, disk.restore())

		s := open(t, o.Dir, braid.Options{ReadOnly: true})
		var result Result
		must(t, audit(ctx, s, refmodel.NewStore(), o.Workload, []*journal{j}, &result))
		t.Logf("%d acknowledged messages survived, and %d vanished", result.Acknowledged, result.Vanished)
		if result.Vanished > 0 {
			j.noteDurable(j.acked)
			wantViolation(t, audit(ctx, s, refmodel.NewStore(), o.Workload, []*journal{j}, &result), "is missing")
			return
		}
		must(t, s.Close())
	}
	t.Fatal("no power cut lost an unsynced message")
}

// This calls the guard alone, so nothing is shut down even if the guard is wrong.
func TestOnlyTheTestsOwnDiskMayBeCut(t *testing.T) {
	disk, other := newExt4Disk(t), newExt4Disk(t)
	check := func(d *ext4Disk, dir string) error {
		f, err := os.Open(dir)
		must(t, err)
		defer func() { must(t, f.Close()) }()
		return d.checkOwn(f)
	}
	must(t, check(disk, disk.dir))

	swapped := *disk
	swapped.image = other.image
	for want, err := range map[string]error{
		"same file system":     check(disk, filepath.Dir(disk.dir)),
		"not on a loop device": check(disk, newSmallDisk(t).dir),
		"not on /dev/loop":     check(disk, other.dir),
		"does not hold":        check(&swapped, disk.dir),
		"not attached":         check(&ext4Disk{}, disk.dir),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal that says %q", err, want)
		}
	}
}
