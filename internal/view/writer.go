package view

import (
	"context"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/internal/base/format"
	"github.com/braidlog/braid/internal/base/pace"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A file is written a huge page at a time, so that the system can cache it in those. Queries read it at
// random, and would otherwise miss the TLB at each step.
const (
	writeBufferBytes = vfs.HugePageBytes
	smallBufferBytes = 32 << 10 // up to which the buffer grows by steps
)

var errTooLarge = errors.New("the view file would be too large")

// A Writer streams the contents of a new view file. After an error it ignores what it is given, so
// a caller need only look at Err now and then, to stop early.
type Writer struct {
	ctx      context.Context
	file     vfs.File
	salt     uint32
	maxBytes int64
	pacer    *pace.Pacer
	buf      []byte
	sums     []byte
	written  int64
	err      error
}

// write makes a durable file of what fill writes, and opens it. It fails with errTooLarge past maxBytes.
func (d *Directory) write(ctx context.Context, maxBytes int64, fill func(*Writer) error) (*File, error) {
	number, file, err := d.create()
	if err != nil {
		return nil, err
	}
	defer d.release(number)
	w := &Writer{ctx: ctx, file: file, salt: uint32(d.env.Random()), maxBytes: maxBytes}
	write := func() error {
		if err := fill(w); err != nil {
			return err
		}
		return w.finish(kindOf(d.name))
	}
	err = write()
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, errors.Join(err, d.env.FS.Remove(d.Path(number)))
	}
	if err := d.env.FS.SyncDir(d.Dir()); err != nil {
		return nil, errors.Join(err, d.env.FS.Remove(d.Path(number)))
	}
	return d.open(checkpoint.File{Number: number, Bytes: w.written, Salt: w.salt})
}

// Len returns how many bytes have been put.
func (w *Writer) Len() int64 { return w.written + int64(len(w.buf)) }

// Err returns the first error.
func (w *Writer) Err() error { return w.err }

// Put adds bytes to the contents.
func (w *Writer) Put(b []byte) {
	w.pacer.Count(1)
	if n := len(w.buf); len(b) < min(cap(w.buf), writeBufferBytes)-n {
		w.buf = w.buf[:n+len(b)]
		copy(w.buf[n:], b)
		return
	}
	for len(b) > 0 {
		n := min(len(b), writeBufferBytes-len(w.buf))
		if size := len(w.buf) + n; size > cap(w.buf) && size > smallBufferBytes {
			w.buf = slices.Grow(w.buf, writeBufferBytes-len(w.buf))
		}
		w.buf = append(w.buf, b[:n]...)
		b = b[n:]
		if len(w.buf) == writeBufferBytes {
			w.flush()
		}
	}
}

// PutUint32 adds a little-endian number.
func (w *Writer) PutUint32(n uint32) { w.Put(le.AppendUint32(make([]byte, 0, 4), n)) }

// PutUint64 adds a little-endian number.
func (w *Writer) PutUint64(n uint64) {
	w.pacer.Count(1)
	if len(w.buf)+8 < min(cap(w.buf), writeBufferBytes) {
		w.buf = le.AppendUint64(w.buf, n)
		return
	}
	w.Put(le.AppendUint64(make([]byte, 0, 8), n))
}

// PutSection adds all of a section, which it checks on the way.
func (w *Writer) PutSection(s Section) {
	for at := int64(0); at < s.Len(); at += writeBufferBytes {
		if w.err != nil {
			return
		}
		b, err := s.Read(at, min(writeBufferBytes, s.Len()-at))
		w.err = err
		w.Put(b)
	}
}

func (w *Writer) flush() {
	for at := 0; at < len(w.buf); at += chunkBytes {
		chunk := w.buf[at:min(at+chunkBytes, len(w.buf))]
		w.sums = le.AppendUint32(w.sums, chunkSum(w.salt, (w.written+int64(at))/chunkBytes, chunk))
	}
	w.emit(w.buf)
	w.buf = w.buf[:0]
}

func (w *Writer) emit(b []byte) {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	if w.err == nil && w.written+int64(len(b)) > w.maxBytes {
		w.err = errTooLarge
	}
	if w.err == nil {
		_, w.err = w.file.WriteAt(b, w.written)
		// A sync of the log has to wait behind all that the disk has been given at once, so the disk starts on it now.
		w.file.StartSync(w.written, int64(len(b)))
	}
	w.written += int64(len(b))
}

func (w *Writer) finish(kind [kindBytes]byte) error {
	w.flush()
	footer := le.AppendUint32(le.AppendUint64(nil, uint64(w.written)), w.salt)
	footer = append(append(le.AppendUint32(footer, format.Version), kind[:]...), fileMagic...)
	footer = le.AppendUint32(footer, crc32.Checksum(footer, castagnoli))
	w.emit(append(w.sums, footer...))
	if w.err != nil {
		return w.err
	}
	return w.file.Sync()
}
