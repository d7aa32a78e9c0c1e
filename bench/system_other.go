//go:build !linux

package main

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

// Outside Linux, files count at their length, runs follow each other with no flush in between, and
// the figures that need the kernel's help are reported as not available.

func allocatedBytes(info fs.FileInfo) int64 { return info.Size() }

func flushFileSystem(string) error { return nil }

func dropPages(string) error { return errors.ErrUnsupported }

func openDescriptors() int { return 0 }

func processCPU() (used time.Duration, ok bool) { return 0, false }

func processWriteBytes() (bytes int64, ok bool) { return 0, false }

func deviceWriteBytes(string) (bytes int64, ok bool) { return 0, false }

const canDropPages = false

func syncData(f *os.File) error { return f.Sync() }

func addressSpace() (mappings int, pageTableKiB int64, ok bool) { return 0, 0, false }
