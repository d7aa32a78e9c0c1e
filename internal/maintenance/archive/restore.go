package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/clock"
	"github.com/braidlog/braid/internal/maintenance/backup"
)

const (
	// planAttempts is how often a restore lists the bucket when it finds an object missing. A listing is not of one
	// moment, and upkeep may delete what it has shown.
	planAttempts = 3
	// copyBufferBytes stays in the processor's cache from the network to the file.
	copyBufferBytes = 256 << 10
)

// Restore makes a store in the directory that c names, which holds none, as it was at a time in one history. Without a
// name, that is the history which was being written then.
func (s Source) Restore(
	ctx context.Context, c engine.Config, name string, until commitlog.Stamp,
) (backup.Report, error) {
	for attempt := 1; ; attempt++ {
		report, err := s.restoreOnce(ctx, c, name, until)
		if attempt == planAttempts || !errors.Is(err, ErrMissing) {
			return report, err
		}
	}
}

func (s Source) restoreOnce(
	ctx context.Context, c engine.Config, name string, until commitlog.Stamp,
) (backup.Report, error) {
	l, listed, err := s.open(ctx)
	if err != nil {
		return backup.Report{}, err
	}
	f := fetch{bucket: s.Bucket, config: c}
	if f.decrypt, err = s.decrypter(l); err != nil {
		return backup.Report{}, err
	}
	h, err := listed.chooseHistory(name, until)
	if err != nil {
		return backup.Report{}, err
	}
	if err := listed.checkEnd(h, until); err != nil {
		return backup.Report{}, err
	}
	p, err := h.planFor(until, listed.now)
	if err != nil {
		return backup.Report{}, err
	}
	if p.stopsShort {
		c.Logger.Warn("the backup's last base was never completed, so the restore ends before the gap that it follows",
			"until", formatStamp(p.last))
	}
	f.layOut(h, p.run)
	report, err := backup.RestoreFetched(ctx, c, until, func(dir string) error { return f.into(ctx, dir) })
	report.CopiedBytes = f.total
	return report, err
}

// A fetch puts a run together as a store's directory.
type fetch struct {
	bucket  Bucket
	decrypt Decrypter
	config  engine.Config

	files     []string
	transfers []transfer
	rolls     []roll
	end       commitlog.Position
	hold      *clock.State

	mu          sync.Mutex
	done, total int64
}

// A transfer copies a stretch of an object's contents into a file.
type transfer struct {
	key         string
	skip, bytes int64
	file        string
	fileOffset  int64
}

// A roll is a seal that the chunks leave out.
type roll struct {
	base, seal commitlog.Position // of the segment that it ends, and its own
	at         commitlog.Stamp
}

func plainName(base commitlog.Position) string { return commitlog.Segment{Base: base}.String() }

// layOut works out where each object of a run goes.
func (f *fetch) layOut(h *history, r run) {
	for _, file := range r.base.Files {
		f.files = append(f.files, file.Name)
		var fileOffset int64
		for _, p := range file.Pieces {
			t := transfer{key: p.key(), bytes: p.Bytes, file: file.Name, fileOffset: fileOffset}
			f.transfers = append(f.transfers, t)
			fileOffset += p.Bytes
		}
	}
	last, _ := commitlog.ParseSegmentName(f.files[len(f.files)-1]) // The manifest has been checked.
	base := last.Base
	f.end = r.base.End
	f.hold = r.base.Hold
	for _, c := range r.chunks {
		for f.end < c.start {
			f.rolls = append(f.rolls, roll{base, f.end, c.earliest})
			base = commitlog.NextBase(f.end)
			f.files = append(f.files, plainName(base))
			f.end = base + commitlog.Origin
		}
		to := h.endOf(c).Position
		f.transfers = append(f.transfers, transfer{
			key: c.Key, skip: int64(f.end - c.start), bytes: int64(to - f.end),
			file: plainName(base), fileOffset: int64(f.end - base),
		})
		f.end = to
	}
	for _, t := range f.transfers {
		f.total += t.bytes
	}
	// Small chunks go first, since upkeep deletes them some time after it has merged them.
	slices.SortStableFunc(f.transfers, func(a, b transfer) int {
		return cmp.Compare(min(a.bytes, smallChunkBytes), min(b.bytes, smallChunkBytes))
	})
}

// into makes the store in an empty directory. It syncs nothing.
func (f *fetch) into(ctx context.Context, dir string) error {
	fsys, logDir := f.config.FS, filepath.Join(dir, commitlog.Dir)
	if err := fsys.Mkdir(logDir); err != nil {
		return err
	}
	for _, name := range f.files {
		file, err := fsys.Create(filepath.Join(logDir, name))
		if err != nil {
			return err
		}
		if err := file.Close(); err != nil {
			return err
		}
	}
	get := func(ctx context.Context, t transfer) error { return f.transfer(ctx, logDir, t) }
	if err := inParallel(ctx, f.transfers, get); err != nil {
		return err
	}
	if f.hold != nil {
		if err := clock.Save(fsys, dir, *f.hold); err != nil {
			return err
		}
	}
	return f.finishLog(logDir)
}

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferBytes]byte) }}

func (f *fetch) transfer(ctx context.Context, logDir string, t transfer) (err error) {
	file, err := f.config.FS.Open(filepath.Join(logDir, t.file), vfs.ReadWrite)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	err = getObject(ctx, f.bucket, t.key, f.decrypt, func(r io.Reader) error { return t.copy(file, r) })
	if err != nil {
		return err
	}
	file.StartSync(t.fileOffset, t.bytes)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.done += t.bytes
	if f.config.Progress != nil {
		f.config.Progress(f.done, f.total)
	}
	return nil
}

func (t transfer) copy(file vfs.File, contents io.Reader) error {
	buf := copyBuffers.Get().(*[copyBufferBytes]byte)
	defer copyBuffers.Put(buf)
	if _, err := io.CopyN(io.Discard, contents, t.skip); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrAltered, t.key, err)
	}
	for done := int64(0); done < t.bytes; done += copyBufferBytes {
		b := buf[:min(copyBufferBytes, t.bytes-done)]
		if _, err := io.ReadFull(contents, b); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrAltered, t.key, err)
		}
		if _, err := file.WriteAt(b, t.fileOffset+done); err != nil {
			return err
		}
	}
	return nil
}

// finishLog writes the seals and the headers, and a durable mark, so that no corruption passes for a torn tail.
func (f *fetch) finishLog(logDir string) error {
	fsys := f.config.FS
	id, err := commitlog.Identify(fsys, logDir)
	if err != nil {
		return err
	}
	for _, r := range f.rolls {
		end, header := commitlog.EncodeRoll(id, r.seal, r.at)
		if err := writeInto(fsys, filepath.Join(logDir, plainName(r.base)), end, int64(r.seal-r.base)); err != nil {
			return err
		}
		if err := writeInto(fsys, filepath.Join(logDir, plainName(commitlog.NextBase(r.seal))), header, 0); err != nil {
			return err
		}
	}
	log, err := commitlog.Open(commitlog.Config{FS: fsys, Dir: logDir, ID: id, Logger: f.config.Logger})
	if err != nil {
		return err
	}
	defer log.Close()
	return log.WriteDurableMark(f.end)
}

func writeInto(fsys vfs.FS, path string, b []byte, fileOffset int64) error {
	file, err := fsys.Open(path, vfs.ReadWrite)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(b, fileOffset)
	return errors.Join(err, file.Close())
}
