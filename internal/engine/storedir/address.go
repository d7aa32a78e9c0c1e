package storedir

import (
	"regexp"

	"github.com/braidlog/braid/internal/base/errs"
)

// address matches the start of a URL (s3://bucket, also once it has been cleaned to s3:/bucket) and of a remote path
// (host:/backups, user@host:backups). It passes a drive's letter, and a name that holds a time of day.
var address = regexp.MustCompile(`^([^/\\]{2,}:([/\\]|$)|[^/\\:]+@[^/\\:]+:[^0-9])`)

// CheckLocal refuses a path that is the address of another system. Taken as a relative path, it would leave a store
// or a backup on the local disk while its owner believes it to be elsewhere.
func CheckLocal(path string) error {
	if address.MatchString(path) {
		return errs.Invalidf("%.200q is an address, and only a path in the file system will do; mount the place, or put ./ before a local name", path)
	}
	return nil
}
