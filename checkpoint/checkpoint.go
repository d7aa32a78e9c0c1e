// Package checkpoint records how far the log is durable and which files make up each view at that point. Recovery
// opens those files and replays the log from there. docs/formats/checkpoint.md draws the bytes.
//
// The file is replaced atomically, and only after the log and every file that it names have been synced. Those files
// hold the effect of every record before the checkpoint's position, and of none after it.
//
// The package serves Braid's engine and is not covered by the compatibility promise. Programs use package braid.
package checkpoint

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"path/filepath"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/format"
	"github.com/braidlog/braid/internal/base/vfs"
)

const fileName = "checkpoint"

// Every format version starts with the magic and the version, and ends with a CRC-32C of all that
// comes before, so that an older release can distinguish a newer version from damage.
const (
	magic       = "BRAIDCKP"
	fixedBytes  = len(magic) + 4 + 16 + 8
	expiryBytes = 8 + 8 // which format 1 lacks
	fileBytes   = 8 + 8 + 4
	crcBytes    = 4
	maxBytes    = 16 << 20
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A Checkpoint says that the log is durable up to Position, and that each view's files hold the
// effect of every record before Position and of none after.
type Checkpoint struct {
	ID       commitlog.StoreID
	Position commitlog.Position
	Expiry   Expiry
	Views    []View
	// Outdated says that the checkpoint is of an older format, whose view files are not read. Its Position still holds.
	Outdated bool
}

// An Expiry says that retention has nothing to do in the log up to the checkpoint, while the clock stands at From or
// later and before Until. The zero value says nothing.
type Expiry struct{ From, Until commitlog.Stamp }

// A View lists the files of one view, newest first. Any other file in its directory is ignored.
type View struct {
	Name  string
	Files []File
}

// A FileNumber names a file within its view's directory.
type FileNumber uint64

// A File identifies a view file, which never changes once written.
type File struct {
	Number FileNumber
	Bytes  int64  // the file's length
	Salt   uint32 // in each of its checksums, so that no other file can pass for it
}

// Files returns the files of the named view, and whether the checkpoint covers that view.
func (c *Checkpoint) Files(view string) ([]File, bool) {
	for _, v := range c.Views {
		if v.Name == view {
			return v.Files, true
		}
	}
	return nil, false
}

// Equal reports whether two checkpoints say the same. The other may be nil.
func (c *Checkpoint) Equal(other *Checkpoint) bool {
	return other != nil && c.Outdated == other.Outdated && bytes.Equal(c.encode(), other.encode())
}

// Path returns the path of the checkpoint of the store in dir.
func Path(dir string) string { return filepath.Join(dir, fileName) }

// Write replaces the checkpoint of the store in dir, atomically and durably. The caller has synced
// the log and then the views.
func Write(fsys vfs.FS, dir string, c *Checkpoint) error {
	return vfs.WriteFile(fsys, Path(dir), c.encode())
}

// Read returns the checkpoint of the store in dir. It fails with fs.ErrNotExist, errs.NewerFormat
// or an *errs.Damage where those apply.
func Read(fsys vfs.FS, dir string) (*Checkpoint, error) {
	return ReadFile(fsys, Path(dir))
}

// ReadFile is Read for a checkpoint under any name.
func ReadFile(fsys vfs.FS, path string) (*Checkpoint, error) {
	b, err := vfs.ReadPrefix(fsys, path, maxBytes)
	if err != nil {
		return nil, err
	}
	return decode(path, b)
}

func (c *Checkpoint) encode() []byte {
	b := le.AppendUint32([]byte(magic), format.Version)
	b = le.AppendUint64(append(b, c.ID[:]...), uint64(c.Position))
	b = le.AppendUint64(le.AppendUint64(b, uint64(c.Expiry.From)), uint64(c.Expiry.Until))
	for _, v := range c.Views {
		b = append(append(b, byte(len(v.Name))), v.Name...)
		b = le.AppendUint32(b, uint32(len(v.Files)))
		for _, f := range v.Files {
			b = le.AppendUint64(b, uint64(f.Number))
			b = le.AppendUint32(le.AppendUint64(b, uint64(f.Bytes)), f.Salt)
		}
	}
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decode(path string, b []byte) (*Checkpoint, error) {
	end := len(b) - crcBytes
	if end < len(magic)+4 || string(b[:len(magic)]) != magic || le.Uint32(b[end:]) != crc32.Checksum(b[:end], castagnoli) {
		return nil, &errs.Damage{File: path, Reason: "the checkpoint fails its checksum"}
	}
	if err := format.Check(path, le.Uint32(b[len(magic):])); err != nil {
		return nil, err
	}
	malformed := &errs.Damage{File: path, Reason: "the checkpoint's fields do not fit its size"}
	if end < fixedBytes {
		return nil, malformed
	}
	c := &Checkpoint{ID: commitlog.StoreID(b[12:28]), Position: commitlog.Position(le.Uint64(b[28:]))}
	c.Outdated = le.Uint32(b[len(magic):]) < format.Version
	rest := b[fixedBytes:end]
	if c.Position < commitlog.Origin || !c.Outdated && len(rest) < expiryBytes {
		return nil, malformed
	}
	if !c.Outdated {
		c.Expiry = Expiry{commitlog.Stamp(le.Uint64(rest)), commitlog.Stamp(le.Uint64(rest[8:]))}
		rest = rest[expiryBytes:]
	}
	for len(rest) > 0 {
		v, size := decodeView(rest)
		if size == 0 {
			return nil, malformed
		}
		c.Views = append(c.Views, v)
		rest = rest[size:]
	}
	return c, nil
}

// decodeView returns the view at the start of b and its size, which is zero if it does not fit.
func decodeView(b []byte) (v View, size int) {
	nameEnd := 1 + int(b[0])
	size = nameEnd + 4
	if len(b) < size || int64(le.Uint32(b[nameEnd:]))*fileBytes > int64(len(b)-size) {
		return View{}, 0
	}
	v.Name = string(b[1:nameEnd])
	for range le.Uint32(b[nameEnd:]) {
		f := b[size:]
		v.Files = append(v.Files, File{FileNumber(le.Uint64(f)), int64(le.Uint64(f[8:])), le.Uint32(f[16:])})
		size += fileBytes
	}
	return v, size
}
