package view

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/format"
	"github.com/braidlog/braid/internal/base/refs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A view file is its contents, a CRC-32C for each chunk of them, and a footer:
//
//	0        8      12        16     24      32        36
//	| length | salt | version | kind | magic | CRC-32C |
//
// Every read checks the chunks that it touches, every time. They are small to make that cheap.
const (
	chunkBytes  = 128
	sumBytes    = 4
	footerBytes = 36
	kindBytes   = 8
	fileMagic   = "BRAIDVEW"
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// chunkSum is salted with the chunk's number, so that a chunk is valid only in its own place.
func chunkSum(salt uint32, number int64, chunk []byte) uint32 {
	return cpu.CRC32C(salt+uint32(number), chunk)
}

// kindOf returns how a footer says which view a file belongs to: the start of the view's name.
func kindOf(view string) (kind [kindBytes]byte) {
	copy(kind[:], view)
	return kind
}

// A File is a mapped view file. It holds no descriptor. Its bytes are read inside vfs.Guard.
type File struct {
	info    checkpoint.File
	path    string
	kind    [kindBytes]byte
	mapping vfs.Mapping
	data    []byte // the contents
	sums    []byte

	resident               vfs.Residency
	points, scans, checked reader
	denseFrom              atomic.Int64 // where the bytes start that all queries need some of
	denseLoads             atomic.Int64 // how often a query has found those missing

	directory *Directory
	refs      refs.Count
	full      atomic.Bool   // a merge with newer files has come out too large
	released  chan struct{} // closed once the last reference has gone
}

// open maps the file that a checkpoint describes, and gives the caller its one reference.
func (d *Directory) open(info checkpoint.File) (*File, error) {
	f, err := mapFile(d.env.FS, d.Path(info.Number))
	if err != nil {
		return nil, err
	}
	f.info.Number = info.Number
	if f.info != info || f.kind != kindOf(d.name) {
		return nil, errors.Join(f.damage(0, "the file is not the one that the checkpoint names"), f.mapping.Unmap())
	}
	f.directory = d
	f.released = make(chan struct{})
	f.refs.Start()
	d.use(info.Number)
	return f, nil
}

func mapFile(fsys vfs.FS, path string) (_ *File, err error) {
	f := &File{path: path}
	f.points = reader{File: f}
	f.checked = reader{File: f, done: true}
	f.scans = reader{File: f, aheadBytes: readAheadBytes}
	file, err := fsys.Open(path, vfs.ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, f.damage(0, "the file is missing")
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	length, err := f.readFooter(file)
	if err != nil {
		return nil, err
	}
	if f.mapping, err = file.Map(f.info.Bytes, vfs.ReadOnly); err != nil {
		return nil, err
	}
	f.mapping.NoReadAhead()
	f.resident.Init(f.mapping)
	mapped := f.mapping.Bytes()
	f.data = mapped[:length]
	f.denseFrom.Store(length)
	f.sums = mapped[length : len(mapped)-footerBytes]
	return f, nil
}

// readFooter fills in what the footer says, and returns the length of the contents.
func (f *File) readFooter(file vfs.File) (length int64, err error) {
	if f.info.Bytes, err = file.Size(); err != nil {
		return 0, err
	}
	at := max(f.info.Bytes-footerBytes, 0)
	b, err := vfs.ReadUpTo(file, make([]byte, footerBytes), at)
	if err != nil {
		return 0, f.damage(at, err.Error())
	}
	if len(b) < footerBytes || string(b[24:32]) != fileMagic || le.Uint32(b[32:]) != crc32.Checksum(b[:32], castagnoli) {
		return 0, f.damage(at, "the footer fails its checksum")
	}
	length = int64(le.Uint64(b))
	f.info.Salt = le.Uint32(b[8:])
	f.kind = [kindBytes]byte(b[16:24])
	if length < 0 || length > at || length+(length+chunkBytes-1)/chunkBytes*sumBytes != at {
		return 0, f.damage(at, "the file's length is not what its footer says")
	}
	if le.Uint32(b[12:]) < format.Version {
		return 0, fmt.Errorf("%s: %w", f.path, ErrOlderFormat)
	}
	return length, format.Check(f.path, le.Uint32(b[12:]))
}

func (f *File) release() {
	if !f.refs.Release() {
		return
	}
	if err := f.mapping.Unmap(); err != nil { // the query that happens to be last has its answer
		f.directory.env.Logger.Warn("cannot unmap a view file", "file", f.path, "error", err)
	}
	f.directory.release(f.info.Number)
	close(f.released)
}

func (f *File) damage(at int64, reason string) error {
	return fmt.Errorf("%w: %w", ErrDamaged, &errs.Damage{File: f.path, Byte: at, Reason: reason})
}

// explain turns a fault inside the file's mapping into damage, and returns nil for any other.
func (f *File) explain(fault *vfs.Fault) error {
	if at, ok := fault.Within(f.mapping.Bytes()); ok {
		return f.damage(at, vfs.FaultReason)
	}
	return nil
}

// Contents returns all that the view wrote into the file, for point queries. They read only the pages that they need.
func (f *File) Contents() Section { return Section{reader: &f.points, bytes: f.data} }

// sequential is Contents for those who read all of it in order.
func (f *File) sequential() Section { return Section{reader: &f.scans, bytes: f.data} }

// ErrNotViewFile is ReadLone's answer for a file that does not end like a view file.
var ErrNotViewFile = errors.New("not a file of a view")

// ReadLone maps a view file wherever it lies, and passes its contents to fn, with a test of which
// view it belongs to.
func ReadLone(fsys vfs.FS, path string, fn func(contents Section, isOf func(view string) bool) error) error {
	f, err := mapFile(fsys, path)
	if _, named := parseFileName(filepath.Base(path)); errors.Is(err, errs.Damaged) && !named {
		return ErrNotViewFile
	}
	if err != nil {
		return err
	}
	err = guard([]*File{f}, func() error {
		return fn(f.sequential(), func(view string) bool { return f.kind == kindOf(view) })
	})
	return errors.Join(err, f.mapping.Unmap())
}
