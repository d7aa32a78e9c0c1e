package clock

import (
	"encoding/binary"
	"hash/crc32"
	"path/filepath"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
)

// FileName is the name of the file that holds a State, in a store's directory:
//
//	| seen i64 | hold left i64 | trusted i64 | leapt to i64 | CRC-32C |
const FileName = "clock"

const (
	fieldsBytes = 4 * 8
	fileBytes   = fieldsBytes + crc32.Size
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Load returns the state that has been saved in a directory. It fails with fs.ErrNotExist or an *errs.Damage
// where those apply.
func Load(fsys vfs.FS, dir string) (State, error) {
	path := filepath.Join(dir, FileName)
	b, err := vfs.ReadPrefix(fsys, path, fileBytes)
	if err != nil {
		return State{}, err
	}
	if len(b) < fileBytes || le.Uint32(b[fieldsBytes:]) != crc32.Checksum(b[:fieldsBytes], castagnoli) {
		return State{}, &errs.Damage{File: path, Reason: "the clock's state fails its checksum"}
	}
	return State{
		Seen:     commitlog.Stamp(le.Uint64(b)),
		HoldLeft: time.Duration(min(le.Uint64(b[8:]), uint64(HoldTime))),
		Trusted:  commitlog.Stamp(le.Uint64(b[16:])),
		LeaptTo:  commitlog.Stamp(le.Uint64(b[24:])),
	}, nil
}

// Save replaces the state in a directory, atomically and durably.
func Save(fsys vfs.FS, dir string, s State) error {
	b := le.AppendUint64(nil, uint64(s.Seen))
	b = le.AppendUint64(b, uint64(s.HoldLeft))
	b = le.AppendUint64(b, uint64(s.Trusted))
	b = le.AppendUint64(b, uint64(s.LeaptTo))
	b = le.AppendUint32(b, crc32.Checksum(b, castagnoli))
	return vfs.WriteFile(fsys, filepath.Join(dir, FileName), b)
}
