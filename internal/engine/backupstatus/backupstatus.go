// Package backupstatus is the file through which a continuous backup, in any process, tells a store how far it has
// come.
//
// The file is only a report: nothing depends on it, and it is never synced. It is overwritten in place, so a reader
// that finds it torn reads it again.
//
//	| CRC-32C | sent to i64 | sent at i64 | failed at i64 | failing u8 | last error, padded with zeros |
package backupstatus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
)

// FileName is the file's name in a store's directory.
const FileName = "backup-status"

const (
	fileBytes = 1024
	errorAt   = crc32.Size + 3*8 + 1
	attempts  = 3
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// A Status is what a backup says of itself.
type Status struct {
	SentTo    commitlog.Position // a restore would have the log up to here
	SentAt    commitlog.Stamp    // the stored time there, or else when the backup began
	Failing   bool               // the last attempt at one of its steps has failed
	FailedAt  commitlog.Stamp    // zero if none ever has
	LastError string
}

func (s Status) encode() []byte {
	b := make([]byte, fileBytes)
	le.PutUint64(b[4:], uint64(s.SentTo))
	le.PutUint64(b[12:], uint64(s.SentAt))
	le.PutUint64(b[20:], uint64(s.FailedAt))
	if s.Failing {
		b[28] = 1
	}
	copy(b[errorAt:], s.LastError)
	le.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	return b
}

func decode(b []byte) (_ Status, ok bool) {
	if len(b) != fileBytes || le.Uint32(b) != crc32.Checksum(b[4:], castagnoli) {
		return Status{}, false
	}
	text, _, _ := bytes.Cut(b[errorAt:], []byte{0})
	return Status{
		SentTo: commitlog.Position(le.Uint64(b[4:])), SentAt: commitlog.Stamp(le.Uint64(b[12:])),
		FailedAt: commitlog.Stamp(le.Uint64(b[20:])), Failing: b[28] == 1,
		LastError: strings.ToValidUTF8(string(text), ""),
	}, true
}

// Load reads the status in a store's directory. One that a power cut has torn counts as not found.
func Load(fsys vfs.FS, dir string) (_ Status, found bool, _ error) {
	for range attempts {
		b, err := vfs.ReadPrefix(fsys, filepath.Join(dir, FileName), fileBytes)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return Status{}, false, err
		}
		if s, ok := decode(b); ok {
			return s, true, nil
		}
	}
	return Status{}, false, nil
}

// Save writes the status. It makes no file in a directory that has lost its log, which a restore would then refuse.
func Save(fsys vfs.FS, dir string, s Status) error {
	path := filepath.Join(dir, FileName)
	file, err := fsys.Open(path, vfs.ReadWrite)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := fsys.List(filepath.Join(dir, commitlog.Dir)); err != nil {
			return err
		}
		file, err = fsys.Create(path)
	}
	if err != nil {
		return err
	}
	_, err = file.WriteAt(s.encode(), 0)
	return errors.Join(err, file.Close())
}
