package storedir

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// localColon matches the colons that a local path's first element may have: a Windows drive's, and those between
// digits, as in a time of day.
var localColon = regexp.MustCompile(`^[A-Za-z]:$|[0-9](:[0-9]+)+`)

// isAddress reports whether a path's first element has any other colon. That is how a URL begins (s3://bucket), and
// a remote path of scp or rclone (host:backups).
func isAddress(path string) bool {
	first := path[len(filepath.VolumeName(path)):]
	if i := strings.IndexAny(first, `/\`); i >= 0 {
		first = first[:i]
	}
	return strings.Contains(localColon.ReplaceAllString(first, ""), ":")
}

// CheckLocal refuses a path that is the address of another system. Taken as a relative path, it would leave a store
// or a backup on the local disk while its owner believes it to be elsewhere.
//
// A store that exists already under a name such as tenant:acme is no mistake, and still opens. One under a URL is.
func CheckLocal(fsys vfs.FS, path string) error {
	if !isAddress(path) {
		return nil
	}
	if !strings.Contains(path, ":/") && holdsLog(fsys, path) {
		return nil
	}
	return errs.Invalidf("%.200q is an address, and only a path in the file system will do; "+
		"mount the place, or put ./ before a local name", path)
}

func holdsLog(fsys vfs.FS, path string) bool {
	_, err := fsys.List(filepath.Join(path, commitlog.Dir))
	return err == nil
}
