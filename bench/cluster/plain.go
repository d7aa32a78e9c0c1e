package main

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"os"
	"sync"

	"github.com/braidlog/braid/bench/internal/machine"
)

// A plainLog is the least that a Raft log can cost: one append and one fdatasync for each batch. Both libraries
// read entries from memory, so it is never read back. A record is
//
//	index (8) | term (8) | length (4) | data | CRC-32 of all before (4)
type plainLog struct {
	file    *os.File
	pending []byte
}

func openPlainLog(path string) (*plainLog, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	return &plainLog{file: f}, err
}

func (l *plainLog) add(index, term uint64, data []byte) {
	b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(l.pending, index), term)
	b = append(binary.BigEndian.AppendUint32(b, uint32(len(data))), data...)
	l.pending = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b[len(l.pending):]))
}

func (l *plainLog) sync() error {
	if _, err := l.file.Write(l.pending); err != nil {
		return err
	}
	l.pending = l.pending[:0]
	return machine.SyncData(l.file)
}

// A list is the trivial state machine: it keeps what it is given.
type list struct {
	mu     sync.Mutex
	values [][]byte
}

func (l *list) add(value []byte) (offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, value)
	return int64(len(l.values)) - 1
}

func (l *list) all() [][]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.values
}

// replica visits the list once it is as long as the leader's.
func (l *list) replica(ctx context.Context, leader *list, visit visitor) error {
	if err := until(ctx, "it to catch up", func() bool { return len(l.all()) >= len(leader.all()) }); err != nil {
		return err
	}
	for offset, value := range l.all() {
		if err := visitJoined(visit, int64(offset), value); err != nil {
			return err
		}
	}
	return nil
}
