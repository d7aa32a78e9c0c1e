package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

type directoryUsage struct {
	files int
	bytes int64
}

// measureDirectory adds up the files in a directory and below it.
func measureDirectory(dir string) (directoryUsage, error) {
	var usage directoryUsage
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
		usage.files++
		usage.bytes += allocatedBytes(info)
		return nil
	})
	if err != nil {
		return usage, fmt.Errorf("measure the store's files: %w", err)
	}
	return usage, nil
}
