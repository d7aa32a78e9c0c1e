package storedir_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/storedir"
)

func TestAddressIsNotTakenForAPath(t *testing.T) {
	for path, refused := range map[string]bool{
		"s3://bucket/x": true, "S3:/bucket": true, `s3:\bucket`: true, "file:///backups": true, "git+ssh://host": true,
		"rest:https://host/": true, "host:/backups": true, "remote:": true, "user@host:backups": true,
		"remote:bucket/x": true, "nas:backups": true, "me@nas:2026-backups": true, "nas1:backups": true,

		"data": false, "./s3://bucket": false, "/mnt/s3://bucket": false, `C:\data`: false, "C:/data": false,
		`\\?\C:\data`: false, "./alice:bob": false, "2026-08-01T12:00:00/data": false, "data@12:00": false,
	} {
		if _, err := storedir.At(vfs.OS{}, path); errors.Is(err, errs.Invalid) != refused {
			t.Errorf("%s: got %v; is to be refused: %t", path, err, refused)
		}
	}
}

func TestAStoreWithAColonInItsNameStillOpens(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a name cannot have a colon")
	}
	t.Chdir(t.TempDir())
	for path, refused := range map[string]bool{"tenant:acme": false, "s3://bucket/x": true} {
		if err := os.MkdirAll(filepath.Join(path, commitlog.Dir), 0o700); err != nil {
			t.Fatal(err)
		}
		if _, err := storedir.At(vfs.OS{}, path); errors.Is(err, errs.Invalid) != refused {
			t.Errorf("%s: got %v; is to be refused: %t", path, err, refused)
		}
	}
}
