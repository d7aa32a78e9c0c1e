// Package decoded lets a test search a store's files for text, although sorted segments compress it.
package decoded

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// IsSorted reports whether a path is that of a sorted segment's part, finished or not.
func IsSorted(path string) bool {
	name := strings.TrimSuffix(filepath.Base(path), vfs.TempSuffix)
	return commitlog.IsSegmentName(name) && strings.Contains(name, ".")
}

// Records returns all the fields of each intact record in a sorted segment's part, and nothing for any other file.
func Records(path string, data []byte) (text []byte) {
	if !IsSorted(path) {
		return nil
	}
	disk := simfs.New(1, vfs.PageBytes)
	path = "/" + strings.TrimSuffix(filepath.Base(path), vfs.TempSuffix)
	if err := vfs.WriteFile(disk, path, data); err != nil {
		panic(err)
	}
	// It fails only for a file without a header, in which there is nothing to decode.
	_ = commitlog.WalkFile(disk, path, commitlog.Visitor{
		Flaw: func(commitlog.Flaw) error { return nil },
		Record: func(r *commitlog.Record) error {
			text = fmt.Appendf(text, "\n%s %s %s %s %s %s %s",
				r.Queue, r.Key, r.LookupKeys, r.Tag, r.Headers, r.Envelope, r.Body)
			return nil
		},
	})
	return text
}

// File returns a file's bytes, followed by its Records.
func File(path string, data []byte) []byte { return slices.Concat(data, Records(path, data)) }
