// Package simfs is a disk in memory that can crash. It implements the file-system seam, mappings
// included, and keeps two versions of everything: what a process sees, and what is durable.
//
// A crash does not stop the process that uses the disk. It returns a second disk, which holds what
// the next process would find. Given the same calls and the same seed, it finds the same.
package simfs

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A Verb is a kind of call that changes the disk.
type Verb string

// The verbs.
const (
	Create   Verb = "create"
	Remove   Verb = "remove"
	Rename   Verb = "rename"
	Link     Verb = "link"
	Mkdir    Verb = "mkdir"
	SyncDir  Verb = "syncdir"
	Write    Verb = "write"
	Allocate Verb = "allocate"
	Truncate Verb = "truncate"
	Sync     Verb = "sync"
)

// An Op is one call that changes the disk.
type Op struct {
	Verb Verb
	Path string
}

func (op Op) String() string { return string(op.Verb) + " " + op.Path }

// A Disk is a file system with one root directory. Set its fields while no call is under way.
type Disk struct {
	// Before, if set, is called ahead of each Op, with no lock held, so it may crash the disk or
	// block. If it returns an error the call fails: a write after storing some of its bytes, and a
	// sync after dropping some of its pages, as Linux does.
	Before func(Op) error
	// Capacity bounds the bytes of all files together. Zero is no bound.
	Capacity int64
	// KeepsOpenFiles refuses to remove, rename or replace a file that is open or mapped, and to rename
	// its directory, as Windows does.
	KeepsOpenFiles bool
	// MapsOnlyToRead refuses ReadWrite mappings, as the seam does on Windows.
	MapsOnlyToRead bool
	// Uncached keeps no page in the cache, so that every read of a file goes to the device.
	Uncached bool
	// Reading, if set, is called for each read that goes to the device, with no lock held. There are none until Evict
	// is called or Uncached is set.
	Reading func(Read)

	mu        sync.Mutex
	pageBytes int
	random    *rand.Rand
	root      *node
	locks     map[string]bool
	evicted   bool // Evict has been called
}

// sectorsPerPage is how many pieces a power cut may tear a page into.
const sectorsPerPage = 8

// New returns an empty disk. Pages smaller than real ones let small files tear in more ways.
func New(seed uint64, pageBytes int) *Disk {
	return &Disk{pageBytes: pageBytes, random: rand.New(rand.NewPCG(seed, 0)), root: newDirectory(), locks: map[string]bool{}}
}

// A node is a file or, if names is not nil, a directory.
type node struct {
	contents
	cold map[int64]bool // the pages that are not in the cache, by their file offsets

	names        map[string]*node
	durableNames map[string]*node
	changes      []nameChange // since the directory was last synced
	lower        bool         // see Disk.Overlay
}

// A nameChange removes one name, adds another, or does both at once.
type nameChange struct {
	removed, added string
	node           *node
}

func newDirectory() *node { return &node{names: map[string]*node{}, durableNames: map[string]*node{}} }

func (c nameChange) applyTo(names map[string]*node) {
	delete(names, c.removed)
	if c.added != "" {
		names[c.added] = c.node
	}
}

func (n *node) change(c nameChange) {
	c.applyTo(n.names)
	n.changes = append(n.changes, c)
}

func (n *node) sortedNames() []string { return slices.Sorted(maps.Keys(n.names)) }

// eachFile visits the files under a node in a fixed order.
func (n *node) eachFile(path string, visit func(path string, file *node)) {
	if n.names == nil {
		visit(path, n)
	}
	for _, name := range n.sortedNames() {
		n.names[name].eachFile(path+"/"+name, visit)
	}
}

func pathError(op Op, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(op.Verb), Path: op.Path, Err: err}
}

func (d *Disk) find(path string) (*node, error) {
	n := d.root
	for name := range strings.SplitSeq(filepath.ToSlash(path[len(filepath.VolumeName(path)):]), "/") {
		switch {
		case name == "":
		case n.names == nil:
			return nil, vfs.ErrNotDirectory
		case n.names[name] == nil:
			return nil, fs.ErrNotExist
		default:
			n = n.names[name]
		}
	}
	return n, nil
}

func (d *Disk) findDirectory(path string) (*node, error) {
	n, err := d.find(path)
	if err != nil {
		return nil, err
	}
	if n.names == nil {
		return nil, vfs.ErrNotDirectory
	}
	return n, nil
}

func (d *Disk) before(op Op) error {
	if d.Before == nil {
		return nil
	}
	return d.Before(op)
}

// inDirectory runs a change to the name that the Op's path ends in.
func (d *Disk) inDirectory(op Op, change func(directory *node, name string) error) error {
	if err := d.before(op); err != nil {
		return pathError(op, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	directory, err := d.findDirectory(filepath.Dir(op.Path))
	if err != nil {
		return pathError(op, err)
	}
	return pathError(op, change(directory, filepath.Base(op.Path)))
}

// Create implements vfs.FS.
func (d *Disk) Create(path string) (f vfs.File, err error) {
	err = d.inDirectory(Op{Create, path}, func(directory *node, name string) error {
		n := directory.names[name]
		if n == nil {
			n = new(node)
			directory.change(nameChange{added: name, node: n})
		}
		n.resize(0)
		f = d.open(n, path, vfs.ReadWrite)
		return nil
	})
	return f, err
}

// Open implements vfs.FS.
func (d *Disk) Open(path string, access vfs.Access) (vfs.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.find(path)
	if err != nil {
		return nil, pathError(Op{"open", path}, err)
	}
	if n.names != nil {
		return nil, pathError(Op{"open", path}, syscall.EISDIR)
	}
	return d.open(n, path, access), nil
}

func (d *Disk) movable(n *node) error {
	if n == nil {
		return fs.ErrNotExist
	}
	if d.KeepsOpenFiles && len(n.inUse()) > 0 {
		return vfs.ErrInUse
	}
	return nil
}

// RemovesOpenFiles implements vfs.FS.
func (d *Disk) RemovesOpenFiles() bool { return !d.KeepsOpenFiles }

// Remove implements vfs.FS.
func (d *Disk) Remove(path string) error {
	return d.inDirectory(Op{Remove, path}, func(directory *node, name string) error {
		n := directory.names[name]
		if err := d.movable(n); err != nil {
			return err
		}
		if len(n.names) > 0 {
			return syscall.ENOTEMPTY
		}
		directory.change(nameChange{removed: name})
		return nil
	})
}

// Rename implements vfs.FS.
func (d *Disk) Rename(from, to string) error {
	return d.inDirectory(Op{Rename, from}, func(directory *node, name string) error {
		n := directory.names[name]
		if err := d.movable(n); err != nil {
			return err
		}
		if replaced := directory.names[filepath.Base(to)]; replaced != nil {
			if err := d.movable(replaced); err != nil {
				return err
			}
		}
		if n.lower {
			return vfs.ErrImmovable
		}
		directory.change(nameChange{removed: name, added: filepath.Base(to), node: n})
		return nil
	})
}

// Link implements vfs.FS.
func (d *Disk) Link(from, to string) error {
	return d.inDirectory(Op{Link, to}, func(directory *node, name string) error {
		n, err := d.find(from)
		if err != nil {
			return err
		}
		if directory.names[name] != nil {
			return fs.ErrExist
		}
		directory.change(nameChange{added: name, node: n})
		return nil
	})
}

// Mkdir implements vfs.FS.
func (d *Disk) Mkdir(path string) error {
	return d.inDirectory(Op{Mkdir, path}, func(directory *node, name string) error {
		if directory.names[name] != nil {
			return fs.ErrExist
		}
		directory.change(nameChange{added: name, node: newDirectory()})
		return nil
	})
}

// MkdirLike implements vfs.FS. The disk knows no permissions.
func (d *Disk) MkdirLike(path, _ string) error { return d.Mkdir(path) }

// Protect implements vfs.FS, and has nothing to do.
func (*Disk) Protect(string, []string) ([]string, error) { return nil, nil }

// List implements vfs.FS.
func (d *Disk) List(dir string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	directory, err := d.findDirectory(dir)
	if err != nil {
		return nil, pathError(Op{"list", dir}, err)
	}
	return directory.sortedNames(), nil
}

// SyncDir implements vfs.FS.
func (d *Disk) SyncDir(dir string) error {
	op := Op{SyncDir, dir}
	if err := d.before(op); err != nil {
		return fmt.Errorf("%w: %w", vfs.ErrSync, pathError(op, err))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	directory, err := d.findDirectory(dir)
	if err != nil {
		return pathError(op, err)
	}
	directory.durableNames = maps.Clone(directory.names)
	directory.changes = nil
	return nil
}

// Free implements vfs.FS. A disk without a Capacity has as much as an int64 holds.
func (d *Disk) Free(dir string) (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.findDirectory(dir); err != nil {
		return 0, pathError(Op{"statfs", dir}, err)
	}
	if d.Capacity == 0 {
		return math.MaxInt64, nil
	}
	return max(d.Capacity-d.used(), 0), nil
}

// Lock implements vfs.FS. It leaves no file.
func (d *Disk) Lock(path string) (io.Closer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.locks[path] {
		return nil, fmt.Errorf("%w: %s is held", errs.Locked, path)
	}
	d.locks[path] = true
	return lock{d, path}, nil
}

type lock struct {
	disk *Disk
	path string
}

func (l lock) Close() error {
	l.disk.mu.Lock()
	defer l.disk.mu.Unlock()
	delete(l.disk.locks, l.path)
	return nil
}

// Files returns a copy of each file's bytes, by path.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	d.root.eachFile("", func(path string, n *node) { files[path] = slices.Clone(n.live) })
	return files
}

// InUse returns the paths of the files that are open or mapped.
func (d *Disk) InUse() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.root.inUse()
}

func (n *node) inUse() (paths []string) {
	n.eachFile("", func(path string, file *node) {
		if file.users > 0 {
			paths = append(paths, path)
		}
	})
	return paths
}

// Used returns the bytes of all files together.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used()
}

func (d *Disk) used() (bytes int64) {
	d.root.eachFile("", func(_ string, n *node) { bytes += int64(len(n.live)) })
	return bytes
}
