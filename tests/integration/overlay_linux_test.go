package integration_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid"
)

// mountOverlay returns an overlay file system over a directory, as a container has over its image.
func mountOverlay(t *testing.T, lower string) string {
	t.Helper()
	merged := t.TempDir()
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=nofollow", lower, t.TempDir(), t.TempDir())
	if err := unix.Mount("overlay", merged, "overlay", 0, options); err != nil {
		t.Skipf("cannot mount an overlay file system: %v", err)
	}
	t.Cleanup(func() { check(t, unix.Unmount(merged, 0)) })
	return merged
}

func TestBackupReplacesOneInALowerLayer(t *testing.T) {
	t.Parallel()
	// The second is what a crash between the two renames of a backup leaves.
	for _, logName := range []string{"commitlog", "commitlog.old"} {
		t.Run(logName, func(t *testing.T) {
			b := newBackedUp(t, 7)
			if logName != "commitlog" {
				check(t, os.Rename(filepath.Join(b.dest, "commitlog"), filepath.Join(b.dest, logName)))
			}
			b.dest = mountOverlay(t, b.dest)
			for range 2 {
				b.grow(1)
				if report := b.backUp(); report.CopiedBytes > report.Bytes/2 {
					t.Errorf("%d of %d bytes were copied, although the earlier backup had most", report.CopiedBytes, report.Bytes)
				}
			}
			wantEqual(t, "what is left over", must(filepath.Glob(filepath.Join(b.dest, "commitlog.*")))(t), nil)
			restored := newPath(t)
			must(braid.Restore(t.Context(), b.dest, restored, noon.AddDate(100, 0, 0), durable))(t)
			wantStore(t, "the restored store", restored, b.records())
		})
	}
}
