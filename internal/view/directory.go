package view

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/internal/base/vfs"
)

const fileNameDigits = 12

// Env is what the views of a store need from their owner.
type Env struct {
	FS     vfs.FS
	Dir    string // the store's directory
	Hash   Hash
	Random func() uint64 // safe for concurrent use
	Logger *slog.Logger
}

// A Directory holds one view's files. It outlives the view, so that a rebuild can fill it while
// queries still use the files that are being replaced.
type Directory struct {
	env  Env
	name string

	mu       sync.Mutex
	prepared bool
	next     checkpoint.FileNumber
	users    map[checkpoint.FileNumber]int // being written, or mapped
	leftOver error                         // why the last Sweep has left a file that another process has open
}

// NewDirectory describes the directory of the named view. It touches nothing.
func NewDirectory(env Env, name string) *Directory {
	return &Directory{env: env, name: name, next: 1, users: map[checkpoint.FileNumber]int{}}
}

// Name returns the view's name, which is the directory's too.
func (d *Directory) Name() string { return d.name }

// Hash returns the store's hash.
func (d *Directory) Hash() Hash { return d.env.Hash }

// Dir returns the directory's path.
func (d *Directory) Dir() string { return filepath.Join(d.env.Dir, d.name) }

// Path returns the path of a file in the directory.
func (d *Directory) Path(n checkpoint.FileNumber) string {
	return filepath.Join(d.Dir(), fmt.Sprintf("%0*d", fileNameDigits, n))
}

func parseFileName(name string) (checkpoint.FileNumber, bool) {
	n, err := strconv.ParseUint(name, 10, 64)
	return checkpoint.FileNumber(n), err == nil && len(name) == fileNameDigits
}

func (d *Directory) list() ([]checkpoint.FileNumber, error) {
	names, err := d.env.FS.List(d.Dir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []checkpoint.FileNumber
	for _, name := range names {
		if n, ok := parseFileName(name); ok {
			numbers = append(numbers, n)
		}
	}
	return numbers, nil
}

// reserve returns a number that no file has, and holds it.
func (d *Directory) reserve() (checkpoint.FileNumber, error) {
	d.mu.Lock()
	prepared := d.prepared
	d.mu.Unlock()
	var taken []checkpoint.FileNumber
	if !prepared {
		err := vfs.MakeDir(d.env.FS, d.Dir())
		if err != nil {
			return 0, err
		}
		if taken, err = d.list(); err != nil {
			return 0, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range taken {
		d.next = max(d.next, n+1)
	}
	n := d.next
	d.prepared = true
	d.next = n + 1
	d.users[n]++
	return n, nil
}

// create makes a new file and holds its number.
func (d *Directory) create() (checkpoint.FileNumber, vfs.File, error) {
	for retried := false; ; retried = true {
		n, err := d.reserve()
		if err != nil {
			return 0, nil, err
		}
		file, err := d.env.FS.Create(d.Path(n))
		if err == nil {
			return n, file, nil
		}
		d.release(n)
		if retried || !errors.Is(err, fs.ErrNotExist) {
			return 0, nil, err
		}
		d.mu.Lock()
		d.prepared = false // someone has deleted the directory
		d.mu.Unlock()
	}
}

func (d *Directory) use(n checkpoint.FileNumber) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users[n]++
}

func (d *Directory) release(n checkpoint.FileNumber) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users[n]--
	if d.users[n] == 0 {
		delete(d.users, n)
	}
}

func (d *Directory) isUsed(n checkpoint.FileNumber) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.users[n] > 0
}

// Sweep removes every file that is neither in use nor named by the checkpoint on disk: the inputs
// of merges, and whatever a crash left behind.
func (d *Directory) Sweep(named []checkpoint.File) error {
	var leftOver error
	numbers, err := d.list()
	for _, n := range numbers {
		if d.isUsed(n) || slices.ContainsFunc(named, func(f checkpoint.File) bool { return f.Number == n }) {
			continue
		}
		failure := d.env.FS.Remove(d.Path(n))
		switch {
		case errors.Is(failure, vfs.ErrInUse):
			leftOver = failure
		case !errors.Is(failure, fs.ErrNotExist):
			err = errors.Join(err, failure)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leftOver = leftOver
	return err
}

// CheckSwept fails if the last Sweep has left a file for later, because another process has it open.
func (d *Directory) CheckSwept() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.leftOver
}
