package commitlog

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// The durable mark says how far the log has been synced. It lies in a file of its own, so that damage to
// the end of the last segment cannot take the evidence with it and pass for a torn tail.
//
//	| position u64 | check u64 | position u64 | check u64 |
//
// The writer stores into the two slots in turn, through a mapping, after each sync of the log and before
// it acknowledges anything. So the mark is exact after a kill, at no cost in system calls. After a power
// cut it may lag, and is never ahead. A slot that fails its check was being written, and the other one
// counts. The file only adds evidence: a log without it, or with a damaged one, still opens.
const (
	// DurableName is the file's name in the log's directory.
	DurableName = "durable"

	durableSlotBytes = 16
	durableFileBytes = 2 * durableSlotBytes
)

func (d *directory) durablePath() string { return filepath.Join(d.dir, DurableName) }

func (s salt) durableSlot(p Position) (slot [durableSlotBytes]byte) {
	le.PutUint64(slot[:], uint64(p))
	le.PutUint64(slot[8:], s.at(p, durableSlotBytes))
	return slot
}

// DurableMark returns the position in the file of the durable mark, or zero if there is none.
func (l *Log) DurableMark() (Position, error) { return ReadDurableMark(l.fs, l.dir, l.id) }

// ReadDurableMark is DurableMark for one who has no need to list the log.
func ReadDurableMark(fsys vfs.FS, dir string, id StoreID) (Position, error) {
	b, err := vfs.ReadPrefix(fsys, filepath.Join(dir, DurableName), durableFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	var mark Position
	for ; len(b) >= durableSlotBytes; b = b[durableSlotBytes:] {
		p := Position(le.Uint64(b))
		if p < positionLimit && [durableSlotBytes]byte(b) == saltOf(id).durableSlot(p) {
			mark = max(mark, p)
		}
	}
	return mark, nil
}

// CheckDurableMark fails with an *errs.Damage if the file is there and is not what any crash could leave.
func (l *Log) CheckDurableMark() error {
	size, err := vfs.FileSize(l.fs, l.durablePath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	mark, err := l.DurableMark()
	if err != nil {
		return err
	}
	if mark == 0 || size != durableFileBytes {
		return &errs.Damage{File: l.durablePath(), Reason: "the durable mark fails its check"}
	}
	return nil
}

// WriteDurableMark gives a log that has no writer, and is durable up to a position, the file that says so.
func (l *Log) WriteDurableMark(p Position) error {
	slot := l.salt.durableSlot(p)
	return vfs.WriteFile(l.fs, l.durablePath(), append(slot[:], slot[:]...))
}

// A durableFile is the writer's open file of the durable mark. It is safe for concurrent use, and its store method
// never waits for its sync method.
type durableFile struct {
	log *Log

	syncing sync.Mutex // comes before mu
	synced  Position   // under syncing

	mu      sync.Mutex
	file    vfs.File    // nil while the disk has had no room for it
	mapping vfs.Mapping // nil on systems that map only for reading
	slot    int         // that the next store goes to
	stored  Position
	closed  bool // written under both locks, as file and mapping are
}

// open opens the file unless it is open, and makes it first if it is missing or cut short. The caller holds
// syncing.
func (f *durableFile) open(durable Position) error {
	if f.file != nil {
		return nil
	}
	size, err := vfs.FileSize(f.log.fs, f.log.durablePath())
	if errors.Is(err, fs.ErrNotExist) || err == nil && size != durableFileBytes {
		err = f.log.WriteDurableMark(durable)
	}
	if err != nil {
		return err
	}
	mark, err := f.log.DurableMark()
	if err != nil {
		return err
	}
	file, err := f.log.fs.Open(f.log.durablePath(), vfs.ReadWrite)
	if err != nil {
		return err
	}
	mapping, err := file.Map(durableFileBytes, vfs.ReadWrite)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return errors.Join(err, file.Close())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.file = file
	f.mapping = mapping
	f.stored = mark
	return nil
}

// store puts a position, up to which the log has been synced, in the page cache. It returns the mark.
func (f *durableFile) store(p Position) (Position, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil || f.closed || p <= f.stored {
		return f.stored, nil
	}
	slot := f.log.salt.durableSlot(p)
	fileOffset := f.slot * durableSlotBytes
	if f.mapping == nil || f.storeMapped(slot, fileOffset) != nil {
		// A memory fault does not give its cause, so repeat the write as a system call, which does.
		if _, err := f.file.WriteAt(slot[:], int64(fileOffset)); err != nil {
			return f.stored, unlessFull(err)
		}
	}
	f.slot = 1 - f.slot
	f.stored = p
	return p, nil
}

func (f *durableFile) storeMapped(slot [durableSlotBytes]byte, fileOffset int) error {
	return vfs.Guard(func() error {
		copy(f.mapping.Bytes()[fileOffset:], slot[:])
		return nil
	})
}

// sync makes the mark say durably that the log is durable up to a position.
func (f *durableFile) sync(durable Position) error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.closed {
		return errs.Closed
	}
	if err := f.open(durable); err != nil {
		return unlessFull(err)
	}
	mark, err := f.store(durable)
	if err != nil {
		return err
	}
	if mark == f.synced {
		return nil
	}
	if f.mapping != nil {
		if err := f.mapping.Flush(); err != nil {
			return unlessFull(err)
		}
	}
	if err := f.file.Sync(); err != nil {
		return unlessFull(err)
	}
	f.synced = mark
	return nil
}

func (f *durableFile) close() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed || f.file == nil {
		f.closed = true
		return nil
	}
	f.closed = true
	if f.mapping == nil {
		return f.file.Close()
	}
	return errors.Join(f.mapping.Unmap(), f.file.Close())
}

// unlessFull lets the mark lag on a full disk, where the log has to go on so that space can be freed. A file
// system that copies on write needs room even to overwrite it.
func unlessFull(err error) error {
	if errors.Is(err, errs.NoSpace) {
		return nil
	}
	return err
}
