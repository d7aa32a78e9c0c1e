//go:build unix

package engine

import (
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/vfs"
)

func TestOpenWarnsOnceOfAccessThatStaysOpen(t *testing.T) {
	for mode, want := range map[fs.FileMode]int{0o700: 0, 0o755: 0, 0o777: 1} {
		dir := t.TempDir()
		check(t, os.Chmod(dir, mode))
		var logged strings.Builder
		r := open(t, vfs.OS{}, dir, func(c *Config) { c.Logger = slog.New(slog.NewTextHandler(&logged, nil)) })
		check(t, r.Close())
		if got := strings.Count(logged.String(), "first="+dir+" paths=1"); got != want {
			t.Errorf("with the mode %o, the log has %d warnings, want %d: %s", mode, got, want, &logged)
		}
	}
}
