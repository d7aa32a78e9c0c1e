package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/errs"
)

const (
	windowBytes = 256 << 10
	// blockBytes bounds what is held whole: a Kafka batch, packed or unpacked, or a RocketMQ record.
	blockBytes = 64 << 20
	// searchBytes bounds the checksumming of candidates in a search for an intact record.
	searchBytes = 4 * blockBytes
)

// A logFile is a file of a broker's log, as it was when it was listed.
type logFile struct {
	path string
	base int64 // the number in its name
	info fs.FileInfo
	end  int64 // how much of it to read
	next int64 // the offset after a Kafka segment's last batch, once it is surveyed
}

// numberIn reads a file name's 20 digits.
func numberIn(digits string) (int64, bool) {
	n, err := strconv.ParseUint(digits, 10, 62) // which leaves room to add a length
	return int64(n), err == nil && len(digits) == 20
}

func statLog(dir, name string, base int64) (*logFile, error) {
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errs.Invalidf("%s is not a regular file", path)
	}
	return &logFile{path: path, base: base, info: info, end: info.Size()}, nil
}

func (f *logFile) at(position int64) location { return location{file: f.path, byte: position} }

// read opens the file for the time of a call.
func (f *logFile) read(use func(*window) error) error {
	file, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it was only read
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !os.SameFile(info, f.info) {
		return fmt.Errorf("%s was replaced during the import; stop the broker, or import a copy of its directory", f.path)
	}
	return use(&window{logFile: f, src: file})
}

// checkFormat refuses files of which none starts as a broker's does, and one starts as something
// else. They would pass for a log that is all torn tail.
func checkFormat(files []*logFile, what string, starts func(f *logFile, head []byte) bool) error {
	const headBytes = 16
	var foreign *logFile
	for _, f := range files {
		known := false
		err := f.read(func(w *window) error {
			head, err := w.bytes(0, headBytes)
			if len(bytes.TrimRight(head, "\x00")) > 0 {
				known = starts(f, head)
				foreign = cmp.Or(foreign, f)
			}
			return err
		})
		if known || err != nil {
			return err
		}
	}
	if foreign != nil {
		return foreign.at(0).wrap(errs.Invalidf("this is not %s, or its start is damaged", what))
	}
	return nil
}

// A window reads a file through a buffer that moves with the reader.
type window struct {
	*logFile
	src   io.ReaderAt
	start int64
	buf   []byte
}

// bytes returns n bytes, or fewer at the file's end. They last until the next call.
func (w *window) bytes(position, n int64) ([]byte, error) {
	n = min(n, w.end-position)
	if n <= 0 {
		return nil, nil
	}
	if position < w.start || position+n > w.start+int64(len(w.buf)) {
		size := min(max(n, windowBytes), w.end-position)
		if int64(cap(w.buf)) < size {
			w.buf = make([]byte, size)
		}
		w.start = position
		w.buf = w.buf[:size]
		if _, err := w.src.ReadAt(w.buf, position); err != nil {
			w.buf = nil
			return nil, w.at(position).wrap(fmt.Errorf("read: %w", err))
		}
	}
	return w.buf[position-w.start:][:n:n], nil
}

// written returns where the file's last byte other than zero ends, or from if none follows that.
func (w *window) written(ctx context.Context, from int64) (int64, error) {
	for end := w.end; end > from; end -= windowBytes {
		start := max(from, end-windowBytes)
		chunk, err := w.bytes(start, end-start)
		if err != nil {
			return 0, err
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if bytes.Count(chunk, []byte{0}) < len(chunk) {
			return start + int64(len(bytes.TrimRight(chunk, "\x00"))), nil
		}
	}
	return from, nil
}

// A probe tries to read a record at a position, and says how many bytes it has checked.
type probe func(position int64) (intact bool, checked int64, err error)

// intactIn reports whether an intact record starts in a range, which makes a bad one before it
// damage and no torn tail. A record has the byte magic at magicAt. Where too much looks like a record,
// the answer is yes, so that nothing is dropped on a guess.
func (w *window) intactIn(ctx context.Context, from, to int64, magic byte, magicAt int64, try probe) (bool, error) {
	const stride = 4096
	budget := int64(searchBytes)
	for position := from; position < to; {
		chunk, err := w.bytes(position+magicAt, stride)
		if err != nil {
			return false, err
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
		i := bytes.IndexByte(chunk, magic)
		if i < 0 {
			position += stride
			continue
		}
		intact, checked, err := try(position + int64(i))
		budget -= checked
		if intact || budget < 0 {
			return true, nil
		}
		if err != nil && !isAboutContent(err) {
			return false, err
		}
		position += int64(i) + 1
	}
	return false, nil
}

// A flaw is why bytes are not a record. What follows them decides whether that is damage.
type flaw string

func (f flaw) Error() string { return string(f) }

const (
	flawCutShort flaw = "the file ends inside the record"
	flawChecksum flaw = "the checksum does not match"
)

func isFlaw(err error) bool {
	var f flaw
	return errors.As(err, &f)
}

func isAboutContent(err error) bool {
	return isFlaw(err) || errors.Is(err, ErrDamaged) || errors.Is(err, ErrUnsupported) || errors.Is(err, braid.ErrInvalid)
}

func tooLong(what string, size int64) error {
	return fmt.Errorf("%w: the %s has %d bytes, and the limit is %d", braid.ErrTooLarge, what, size, blockBytes)
}

// readSmall reads a broker's checkpoint or table. It returns nothing for one that is missing.
func readSmall(path string) (content []byte, err error) {
	f, err := statLog(filepath.Dir(path), filepath.Base(path), 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case f.end > blockBytes:
		return nil, fmt.Errorf("%s: %w", path, tooLong("file", f.end))
	}
	err = f.read(func(w *window) (err error) {
		content, err = w.bytes(0, f.end)
		return err
	})
	return content, err
}

// isDirectory follows symbolic links.
func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// A meter reports progress through logs that are read twice: once to check them, once to import.
type meter struct {
	to          *sink
	total       int64
	done, shown int64 // of both passes
}

func (m *meter) add(bytes int64) {
	if m.done += bytes; m.done-m.shown >= windowBytes || m.done == 2*m.total {
		m.shown = m.done
		m.to.progress(m.done/2, m.total)
	}
}

func sizeOf(files []*logFile) (size int64) {
	for _, f := range files {
		size += f.info.Size()
	}
	return size
}
