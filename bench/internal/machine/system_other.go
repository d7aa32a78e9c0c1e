//go:build !linux

package machine

import (
	"errors"
	"io/fs"
	"os"
	"time"
)

// allocatedBytes counts a file at its length.
func allocatedBytes(info fs.FileInfo) int64 { return info.Size() }

// FlushFileSystem does nothing here, so runs follow each other with no flush in between.
func FlushFileSystem(string) error { return nil }

// CanDropPages says whether DropPages works on this system.
const CanDropPages = false

// DropPages is not supported here.
func DropPages(string) error { return errors.ErrUnsupported }

// SyncData makes a file's data durable.
func SyncData(f *os.File) error { return f.Sync() }

// OpenDescriptors returns 0, which stands for not known.
func OpenDescriptors() int { return 0 }

// ProcessCPU is not known here.
func ProcessCPU() (used time.Duration, ok bool) { return 0, false }

// StolenCPU is not known here.
func StolenCPU() (stolen time.Duration, ok bool) { return 0, false }

// ProcessWriteBytes is not known here.
func ProcessWriteBytes() (bytes int64, ok bool) { return 0, false }

// DeviceCounts is not known here.
func DeviceCounts(string) (c Counts, ok bool) { return c, false }

// AnonymousBytes is not known here.
func AnonymousBytes() (bytes int64, ok bool) { return 0, false }

// AddressSpace is not known here.
func AddressSpace() (mappings int, pageTableKiB int64, ok bool) { return 0, 0, false }
