// Package format holds the version of the files, which docs/formats describes. A release reads every earlier version,
// and refuses a later one.
package format

import (
	"fmt"

	"github.com/braidlog/braid/internal/base/errs"
)

// Version is that of every file that this release writes, and the newest that it reads.
const Version = 2

// Check refuses a file of a format that this release does not read.
func Check(path string, version uint32) error {
	if version > Version {
		return fmt.Errorf("%w: %s is in format version %d, and this release of Braid reads up to version %d",
			errs.NewerFormat, path, version, Version)
	}
	return nil
}
