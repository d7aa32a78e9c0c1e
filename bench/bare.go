package main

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
	tally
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
func onlyAppends(d durability) func(workload) string {
	return func(w workload) string {
		if w.plan == nil || w.plan.durability != d {
			return "it bounds only the appends of its own durability"
		}
		return ""
	}
}

func bareRecordBytes(s shape) int {
	return bareHeadBytes + valueBytes(message{}) + keyBytes + s.bodyLength()
}

func openBareSync(c storeConfig) (store, error) { return openBareLoop(c) }

func openBareCopy(c storeConfig) (store, error) {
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

func openBareLoop(c storeConfig) (*bareLoop, error) {
	if err := os.MkdirAll(c.dir, 0o777); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(c.dir, "log"))
	if err != nil {
		return nil, err
	}
	// The size of these writes is that of the cache's folios, and a sync writes a dirty folio whole.
	zeros := make([]byte, mebibyte)
	if c.durability == durable {
		zeros = zeros[:os.Getpagesize()]
	}
	for left := c.shape.messages() * bareRecordBytes(c.shape); left > 0 && err == nil; left -= len(zeros) {
		_, err = file.Write(zeros[:min(left, len(zeros))])
	}
	if err = errors.Join(err, file.Sync()); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the file: %w", err), file.Close())
	}
	s := &bareLoop{tally: newTally(c), file: file}
	s.groupCommit = groupCommit{commit: s.appendBatch, concurrent: c.concurrent}
	return s, nil
}

func (s *bareLoop) encode(b []byte, m message) (_ []byte, offset int64) {
	offset, _ = s.next(m)
	start := len(b)
	b = binary.BigEndian.AppendUint64(b, uint64(m.queue)) // with room for the checksum
	b = appendValue(binary.BigEndian.AppendUint64(b, uint64(offset)), m)
	binary.BigEndian.PutUint32(b[start:], crc32.Checksum(b[start+bareChecksumBytes:], castagnoli))
	return b, offset
}

func (s *bareLoop) append(m message) (int64, error) {
	if s.mapping == nil {
		return s.groupCommit.append(m)
	}
	return s.copyIn(m), nil
}

func (s *bareLoop) copyIn(m message) int64 {
	b, offset := s.encode(s.mapping[s.end:s.end], m)
	s.end += int64(len(b))
	return offset
}

func (s *bareLoop) appendBatch(batch []message, offsets []int64) error {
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
	return syncData(s.file)
}

func (s *bareLoop) sync() error {
	if s.mapping != nil {
		return s.mapping.Flush()
	}
	return nil
}

// readBack stands in for an audit: it checks every record of the file.
func (s *bareLoop) readBack(l *ledger) error {
	in := bufio.NewReaderSize(io.NewSectionReader(s.file, 0, s.end), mebibyte)
	b := make([]byte, bareRecordBytes(l.shape))
	for i := range l.messages() {
		if _, err := io.ReadFull(in, b); err != nil {
			return fmt.Errorf("read record %d: %w", i, err)
		}
		if binary.BigEndian.Uint32(b) != crc32.Checksum(b[bareChecksumBytes:], castagnoli) {
			return wrongf("record %d fails its checksum", i)
		}
		r := decodeValue(b[:bareHeadBytes], b[bareHeadBytes:])
		if err := l.checkRecord(int(binary.BigEndian.Uint32(b[bareChecksumBytes:])), r.offset, r); err != nil {
			return err
		}
	}
	return nil
}

func (s *bareLoop) close() (err error) {
	if s.mapping != nil {
		err = s.mapping.Unmap()
	}
	return errors.Join(err, s.file.Close())
}

// noQueries is the part of a store that a bare loop lacks.
type noQueries struct{}

func (noQueries) settle() error                          { return nil }
func (noQueries) read(int, func(record)) error           { return errors.ErrUnsupported }
func (noQueries) scan(int, func(record)) error           { return errors.ErrUnsupported }
func (noQueries) newest(int, []record) ([]record, error) { return nil, errors.ErrUnsupported }
func (noQueries) lookup([]byte) (record, bool, error)    { return record{}, false, errors.ErrUnsupported }
func (noQueries) seek(int, int64) (int64, bool, error)   { return 0, false, errors.ErrUnsupported }
