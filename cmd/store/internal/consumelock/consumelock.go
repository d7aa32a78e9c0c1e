// Package consumelock coordinates "store consume" with the other commands that run on its store.
//
// Consume holds the store's writer's lock only while it commits, so that the reader of its output can write to the
// store too. Two things that the writer's lock would give it come from byte-range locks on an empty file instead:
//
//   - The commit lock. Consume holds it exclusively whenever it holds the writer's lock, and other commands hold it
//     shared while they open the store. So they wait for a commit to end, but any other writer refuses them at once.
//   - Cursors. Consume locks those that it reads for its whole run, so that two runs do not print the same messages.
//
// The locks end with the process, and the store's own safety depends on none of them. On Unix they belong to the
// process and end when it closes any descriptor of the file, so a process opens the file only once at a time.
package consumelock

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/storedir"
)

const (
	// Timeout bounds each wait for a lock.
	Timeout       = 30 * time.Second
	retryInterval = 2 * time.Millisecond

	// A group's cursors in one topic take this many bytes, and each queue hashes to one of them.
	topicBytes = 1 << 28
)

// A span is a range of bytes in the file, which need not exist.
type span struct{ start, length int64 }

var commitLock = span{0, 1}

// A File is a store's open lock file.
type File struct{ file *os.File }

// Open opens the lock file of the store in dir, and creates it if need be.
func Open(dir string) (*File, error) {
	path := filepath.Join(dir, storedir.ConsumeLockName)
	if err := createIfMissing(path); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &File{file}, nil
}

// createIfMissing makes the file with the owner and the mode of the store's other files, even under sudo.
func createIfMissing(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := vfs.OS{}.Create(path)
	if err != nil {
		return err
	}
	return file.Close()
}

// Close releases every lock.
func (f *File) Close() error { return f.file.Close() }

// LockCursors locks a group's cursor in one queue or, if queue is empty, in all of a topic's. It waits for another
// process that has any of them, and fails with braid.ErrLocked after Timeout.
func (f *File) LockCursors(ctx context.Context, group, topic, queue string) error {
	return f.lock(ctx, cursorsOf(group, topic, queue), true)
}

func cursorsOf(group, topic, queue string) span {
	hash := func(name string) int64 { return int64(crc32.ChecksumIEEE([]byte(name))) }
	all := span{commitLock.length + hash(group+"\x00"+topic)*topicBytes, topicBytes}
	if queue == "" {
		return all
	}
	return span{all.start + hash(queue)%topicBytes, 1}
}

// CheckCursors fails with braid.ErrLocked if a consume has locked any of some cursors: see LockCursors.
func CheckCursors(dir, group, topic, queue string) error {
	file, err := os.Open(filepath.Join(dir, storedir.ConsumeLockName))
	if err != nil { // no consume has run here, or opening the store will fail too and say why
		return nil
	}
	defer file.Close() //nolint:errcheck // nothing was written to it
	free, err := tryLock(file, cursorsOf(group, topic, queue), false)
	if err != nil {
		return fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	if !free {
		return fmt.Errorf("%w: store consume is running for group %q", braid.ErrLocked, group)
	}
	return nil
}

// LockCommit keeps other commands from opening the store for writing. It fails with braid.ErrLocked after Timeout.
func (f *File) LockCommit(ctx context.Context) error { return f.lock(ctx, commitLock, true) }

// UnlockCommit lets other commands open the store for writing again.
func (f *File) UnlockCommit() error { return unlock(f.file, commitLock) }

// BetweenCommits calls open, which opens the store in dir for writing, at a moment when no consume holds the writer's lock.
func BetweenCommits(ctx context.Context, dir string, open func() (*braid.Store, error)) (*braid.Store, error) {
	file, err := os.Open(filepath.Join(dir, storedir.ConsumeLockName))
	if err != nil { // no consume has run here, or open will fail too and say why
		return open()
	}
	f := &File{file}
	defer f.Close() //nolint:errcheck // nothing was written to it
	if err := f.lock(ctx, commitLock, false); err != nil {
		return nil, err
	}
	return open()
}

func (f *File) lock(ctx context.Context, s span, exclusive bool) error {
	return Retry(ctx, func() error {
		locked, err := tryLock(f.file, s, exclusive)
		if err != nil {
			return fmt.Errorf("lock %s: %w", f.file.Name(), err)
		}
		if !locked {
			return fmt.Errorf("%w: store consume is running", braid.ErrLocked)
		}
		return nil
	})
}

// Retry calls try for as long as it fails with braid.ErrLocked, up to Timeout or the end of ctx, and returns its
// last error. It calls try at least once.
func Retry(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(Timeout)
	for {
		err := try()
		if !errors.Is(err, braid.ErrLocked) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}
