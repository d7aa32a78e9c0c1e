// Package vfs is the seam between the store and the disk. Nothing above it calls package os, so a
// simulator can stand in for the disk, mappings included.
//
// The contract is that of POSIX at its weakest. Written bytes survive the process at once, but a
// power cut only after File.Sync. A creation, rename or removal survives one only after SyncDir.
package vfs

import (
	"errors"
	"io"
	"syscall"
)

// ErrSync marks a failed sync. The system may have dropped the pages that it could not write, and
// would report the next sync of the same file as a success, so a sync must never be retried.
var ErrSync = errors.New("sync failed")

// ErrInUse marks a file that cannot be removed or trimmed yet, on systems that keep one which any
// process has open or mapped.
var ErrInUse = errors.New("a reader still has the file open")

// ErrImmovable is Rename's answer for a directory that can be emptied and removed, but not renamed. An overlay file
// system gives it for the directories of its lower layer.
const ErrImmovable = syscall.EXDEV

// Access says whether a file or a mapping may be written.
type Access bool

// The kinds of Access.
const (
	ReadOnly  Access = false
	ReadWrite Access = true
)

// NoModel makes MkdirLike give access to the owner alone.
const NoModel = ""

// An FS is a file system. Its errors match fs.ErrNotExist, fs.ErrExist and errs.NoSpace where
// those apply, and name the path.
//
// What it makes is never open to others. The group of the parent directory may read it if it may read that directory.
type FS interface {
	// Create makes an empty file, open for reading and writing, in place of any of that name.
	Create(path string) (File, error)
	// Open opens a file that exists.
	Open(path string, access Access) (File, error)
	// Remove deletes a file or an empty directory. Open files and mappings of it stay valid, or else Remove
	// fails with ErrInUse.
	Remove(path string) error
	// RemovesOpenFiles reports whether Remove works on a file that is open.
	RemovesOpenFiles() bool
	// Rename moves a file within its directory, atomically, in place of any of the new name. It moves a
	// directory too, to a name that is free, or fails with ErrImmovable. On some systems it fails while either
	// file, or one in the directory, stays open.
	Rename(from, to string) error
	// Link gives a file a second name, in any directory. Not every system can.
	Link(from, to string) error
	// Mkdir makes one directory.
	Mkdir(path string) error
	// MkdirLike is Mkdir that takes the group and its access from a model directory, in place of the parent.
	MkdirLike(path, model string) error
	// Protect closes a directory to others. It gives the entries that have some names, and all in them, the access that
	// new ones would get. It leaves what this process cannot change, and returns the paths that stay open to others.
	Protect(dir string, names []string) (exposed []string, _ error)
	// List returns the names in a directory, sorted.
	List(dir string) ([]string, error)
	// SyncDir makes the directory's list of names durable. Its errors match ErrSync.
	SyncDir(dir string) error
	// Free returns how many more bytes this process may store on the file system that holds a directory. It fails with
	// errors.ErrUnsupported on a system that does not report them.
	Free(dir string) (int64, error)
	// Lock takes an exclusive lock that ends with the process, or fails with errs.Locked.
	Lock(path string) (io.Closer, error)
}

// A File is an open file. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Size returns the file's length.
	Size() (int64, error)
	// Sync makes the file's bytes and length durable. Its errors match ErrSync.
	Sync() error
	// StartSync is a hint to begin writing a range back, so that a later Sync has less to do.
	StartSync(offset, length int64)
	// WillNeed is a hint to begin reading a range in.
	WillNeed(offset, length int64)
	// Allocate extends the file with zeros over a range at its end, and reserves the blocks, so
	// that writing them through a mapping cannot run out of space, unless the file system copies on write.
	Allocate(offset, length int64) error
	// Truncate discards everything from size on. Systems that cannot shorten a mapped file leave zeros.
	Truncate(size int64) error
	// Trim gives back the unused zeros from size on. On systems that cannot shorten a mapped file, it may
	// fail with ErrInUse.
	Trim(size int64) error
	// Map maps the first length bytes. The mapping outlives the File. It may reach past the
	// file's end, where touching it faults until the file has grown. On systems that cannot map
	// past the end for reading, a ReadOnly mapping is shorter than asked. Those that cannot for writing
	// refuse any ReadWrite mapping, with errors.ErrUnsupported.
	Map(length int64, access Access) (Mapping, error)
}

// Mapping.Resident reports on windows of 64 pages of this size, whatever the system's own is.
const (
	PageBytes   = 4096
	WindowBytes = 64 * PageBytes
)

// HugePageBytes is the size and the alignment of the pages that Mapping.PreferHuge asks for.
const HugePageBytes = 2 << 20

// A Mapping is a file's bytes in memory. Touch them only inside Guard.
type Mapping interface {
	// Bytes returns the mapped bytes, which are valid until Unmap.
	Bytes() []byte
	// Populate is a hint that a range is about to be written.
	Populate(offset, length int64)
	// PreferHuge is a hint, ahead of Populate, to keep a range in pages of HugePageBytes. They are cheaper
	// to get, to write back and to read at random, but a sync writes a whole one for any change.
	PreferHuge(offset, length int64)
	// Resident returns a bit for each page of a range, lowest first, that is set if reading the page is known not to
	// wait for the disk. The range is whole pages within one window.
	Resident(offset, length int64) uint64
	// NoReadAhead is a hint that touching a page, or loading it, is to read no others from the disk.
	NoReadAhead()
	// Load brings a range into memory by a system call, which unlike a fault holds no scheduler slot while it waits
	// for the disk. It leaves failures for the touch that follows, and reports whether a second Load is needless for now.
	Load(offset, length int64) (cached bool)
	// Flush hands what was written through the mapping to the file, for File.Sync to make durable.
	Flush() error
	// Unmap ends the mapping.
	Unmap() error
}
