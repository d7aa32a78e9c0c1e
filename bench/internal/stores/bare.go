package stores

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// A bareLoop is the least that an append can do, and so a bound on the stores. It keeps no index, and
// has one file that is filled with zeros and synced before the clock starts. A record is
//
//	CRC-32C of the rest (4) | queue (4) | offset (8) | the value of a byOffset entry
//
// The copying loop builds records in a mapping whose pages are already faulted in, and syncs once at
// the end. The syncing loop writes and calls fdatasync for each append, or for each groupCommit.
type bareLoop struct {
	groupCommit
	noQueries
	sequencer
	file    *os.File
	mapping mmap.MMap // nil in the syncing loop
	buffer  []byte
	end     int64
}

const (
	bareChecksumBytes = 4
	bareHeadBytes     = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// onlyAppends keeps a bare loop to the append rows of one durability.
func onlyAppends(d harness.Durability) func(harness.Workload) string {
	return func(w harness.Workload) string {
		if w.Plan == nil || w.Plan.Durability != d {
			return "it bounds only the appends of its own durability"
		}
		return ""
	}
}

func bareRecordBytes(s harness.Shape) int {
	return bareHeadBytes + valueBytes(harness.Message{}) + harness.KeyBytes + s.BodyLength()
}

func openBareSync(c harness.StoreConfig) (harness.Store, error) { return openBareLoop(c) }

func openBareCopy(c harness.StoreConfig) (harness.Store, error) {
	s, err := openBareLoop(c)
	if err != nil {
		return nil, err
	}
	if s.mapping, err = mmap.Map(s.file, mmap.RDWR, 0); err != nil {
		return nil, errors.Join(fmt.Errorf("map: %w", err), s.file.Close())
	}
	for i := 0; i < len(s.mapping); i += os.Getpagesize() {
		s.mapping[i] = 1
	}
	return s, nil
}

func openBareLoop(c harness.StoreConfig) (*bareLoop, error) {
	if err := os.MkdirAll(c.Dir, 0o777); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(c.Dir, "log"))
	if err != nil {
		return nil, err
	}
	if err := fillWithZeros(file, c); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the file: %w", err), file.Close())
	}
	s := &bareLoop{sequencer: newSequencer(c), file: file}
	s.groupCommit = groupCommit{commit: s.AppendBatch, concurrent: c.Concurrent}
	return s, nil
}

// fillWithZeros writes and syncs as many zeros as the records will take.
func fillWithZeros(file *os.File, c harness.StoreConfig) error {
	// The size of these writes is that of the cache's folios, and a sync writes a dirty folio whole.
	zeros := make([]byte, harness.Mebibyte)
	if c.Durability == harness.Durable {
		zeros = zeros[:os.Getpagesize()]
	}
	for left := c.Shape.Messages() * bareRecordBytes(c.Shape); left > 0; left -= len(zeros) {
		if _, err := file.Write(zeros[:min(left, len(zeros))]); err != nil {
			return err
		}
	}
	return file.Sync()
}

func (s *bareLoop) encode(b []byte, m harness.Message) (_ []byte, offset int64) {
	offset, _ = s.next(m)
	start := len(b)
	b = binary.BigEndian.AppendUint64(b, uint64(m.Queue)) // with room for the checksum
	b = appendValue(binary.BigEndian.AppendUint64(b, uint64(offset)), m)
	binary.BigEndian.PutUint32(b[start:], crc32.Checksum(b[start+bareChecksumBytes:], castagnoli))
	return b, offset
}

func (s *bareLoop) Append(m harness.Message) (int64, error) {
	if s.mapping == nil {
		return s.groupCommit.Append(m)
	}
	return s.copyIn(m), nil
}

func (s *bareLoop) copyIn(m harness.Message) int64 {
	b, offset := s.encode(s.mapping[s.end:s.end], m)
	s.end += int64(len(b))
	return offset
}

func (s *bareLoop) AppendBatch(batch []harness.Message, offsets []int64) error {
	if s.mapping != nil {
		for i, m := range batch {
			offsets[i] = s.copyIn(m)
		}
		return nil
	}
	s.buffer = s.buffer[:0]
	for i, m := range batch {
		s.buffer, offsets[i] = s.encode(s.buffer, m)
	}
	if _, err := s.file.WriteAt(s.buffer, s.end); err != nil {
		return err
	}
	s.end += int64(len(s.buffer))
	return machine.SyncData(s.file)
}

func (s *bareLoop) Sync() error {
	if s.mapping != nil {
		return s.mapping.Flush()
	}
	return nil
}

// ReadBack stands in for an audit: it checks every record of the file.
func (s *bareLoop) ReadBack(l *harness.Ledger) error {
	in := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.end), harness.Mebibyte)
	b := make([]byte, bareRecordBytes(l.Shape))
	for i := range l.Messages() {
		if _, err := io.ReadFull(in, b); err != nil {
			return fmt.Errorf("read record %d: %w", i, err)
		}
		if binary.BigEndian.Uint32(b) != crc32.Checksum(b[bareChecksumBytes:], castagnoli) {
			return harness.Wrongf("record %d fails its checksum", i)
		}
		r := decodeValue(b[:bareHeadBytes], b[bareHeadBytes:])
		if err := l.CheckRecord(int(binary.BigEndian.Uint32(b[bareChecksumBytes:])), r.Offset, r); err != nil {
			return err
		}
	}
	return nil
}

func (s *bareLoop) Close() (err error) {
	if s.mapping != nil {
		err = s.mapping.Unmap()
	}
	return errors.Join(err, s.file.Close())
}

// noQueries is the part of a store that a bare loop lacks.
type noQueries struct{}

func (noQueries) Compact() error                       { return nil }
func (noQueries) Owed() (int64, error)                 { return 0, nil }
func (noQueries) Read(int, func(harness.Record)) error { return errors.ErrUnsupported }
func (noQueries) Scan(int, func(harness.Record)) error { return errors.ErrUnsupported }
func (noQueries) Newest(int, []harness.Record) ([]harness.Record, error) {
	return nil, errors.ErrUnsupported
}
func (noQueries) Lookup([]byte) (harness.Record, bool, error) {
	return harness.Record{}, false, errors.ErrUnsupported
}
func (noQueries) Seek(int, int64) (int64, bool, error) { return 0, false, errors.ErrUnsupported }
