//go:build unix && !linux

package vfs

// Sync is F_FULLFSYNC on macOS, where fsync leaves the bytes in the drive's cache. Package os falls back
// on fsync for a file system that has no such call.
func (f osFile) Sync() error { return syncError(f.File.Sync()) }
