// Package machine asks the operating system about the process and the disk, and prepares its caches for a
// measurement. Most of this needs Linux. Elsewhere a figure is reported as not known, and never guessed.
package machine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// DirectoryUsage is how many files a directory has, and the space that they take.
type DirectoryUsage struct {
	Files int
	Bytes int64
}

// MeasureDirectory adds up the files in a directory and below it.
func MeasureDirectory(dir string) (DirectoryUsage, error) {
	var usage DirectoryUsage
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) { // an open store has removed it since the listing
			return nil
		}
		if err != nil {
			return err
		}
		usage.Files++
		usage.Bytes += allocatedBytes(info)
		return nil
	})
	if err != nil {
		return usage, fmt.Errorf("measure the store's files: %w", err)
	}
	return usage, nil
}

// ReadPages reads a directory's files, so that they are in the page cache.
func ReadPages(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, file)
		return errors.Join(err, file.Close())
	})
}

// Counts are what a device has done.
type Counts struct{ Reads, ReadBytes, WriteBytes int64 }
