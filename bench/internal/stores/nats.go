package stores

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/braidlog/braid/bench/internal/harness"
)

// natsStore is JetStream's file store with no server around it: one stream, and a subject for each
// queue. A stream numbers its messages as a whole, so each has the header
//
//	offset in its queue (4) | how far its time is behind the stream's latest (varint) | key
//
// A stream has one index besides sequence and time, by subject, and the queues take it. So NATS keeps
// no index by key, which spares its appends and its disk work that all the others do.
//
// Settings: the largest blocks, no compression, and caches that outlast a turn. Batches, and the
// groupCommit of concurrent writers, are buffered and then written and synced once, as the server
// does for a replicated stream.
//
// A durable append promises what Braid's does. An async one has been written when it returns, so it
// survives kill -9 as Braid's does, but a power cut may lose two minutes. A batch is not atomic.
type natsStore struct {
	groupCommit
	sequencer
	copier
	files    natsFiles
	names    []string
	buffered bool
	latest   int64 // the stream's time, which must not go back
	header   []byte
	found    natsMessage
}

const natsOffsetBytes = 4

func natsCannot(w harness.Workload) string {
	if w.ByKey {
		return "its one index by name, the subject, holds the queues"
	}
	return ""
}

func openNATS(c harness.StoreConfig) (harness.Store, error) {
	s := &natsStore{sequencer: newSequencer(c), names: c.Queues, buffered: c.Batched || c.Concurrent}
	s.groupCommit = groupCommit{commit: s.AppendBatch, concurrent: c.Concurrent}
	var err error
	s.files, err = natsOpen(server.FileStoreConfig{
		StoreDir:           c.Dir,
		BlockSize:          8 << 20,
		CacheExpire:        time.Minute,
		SubjectStateExpire: time.Hour,
		AsyncFlush:         s.buffered,
		SyncAlways:         c.Durability == harness.Durable,
		SyncOnFlush:        c.Durability == harness.Durable && s.buffered,
	}, server.StreamConfig{Name: harness.Topic, Subjects: []string{"*"}, Storage: server.FileStorage})
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	return s, nil
}

func (s *natsStore) AppendBatch(batch []harness.Message, offsets []int64) error {
	for i, m := range batch {
		offsets[i], _ = s.next(m)
		s.latest = max(s.latest, m.UnixNanos)
		s.header = binary.BigEndian.AppendUint32(s.header[:0], uint32(offsets[i]))
		s.header = append(binary.AppendVarint(s.header, s.latest-m.UnixNanos), m.Key...)
		if err := natsPut(s.files, s.names[m.Queue], s.header, m.Body, s.sequence, s.latest, 0, false); err != nil {
			return err
		}
	}
	if s.buffered {
		return natsFlush(s.files)
	}
	return nil
}

// Sync ends with a flush, which reports any failure of the blocks' sync.
func (s *natsStore) Sync() error {
	natsSyncBlocks(s.files)
	return natsFlush(s.files)
}

// Compact has nothing to do: a stream with no deletions is as compact as it gets.
func (s *natsStore) Compact() error { return nil }

// Owed returns zero, since no block is rewritten unless messages are deleted.
func (s *natsStore) Owed() (int64, error) { return 0, nil }

func (s *natsStore) decode(m *natsMessage, owned bool) harness.Record {
	behind, n := binary.Varint(m.header[natsOffsetBytes:])
	r := harness.Record{
		Offset:    int64(binary.BigEndian.Uint32(m.header)),
		UnixNanos: m.unixNanos - behind,
		Key:       m.header[natsOffsetBytes+n:],
		Body:      m.body,
	}
	if owned {
		r.Key, r.Body = s.clone(r.Key), s.clone(r.Body)
	}
	return r
}

// exceptEnd drops the errors that only say that there are no more messages.
func exceptEnd(err error) error {
	if errors.Is(err, server.ErrStoreEOF) || errors.Is(err, server.ErrStoreMsgNotFound) {
		return nil
	}
	return err
}

func (s *natsStore) Read(queue int, visit func(harness.Record)) error {
	return s.walk(queue, true, visit)
}
func (s *natsStore) Scan(queue int, visit func(harness.Record)) error {
	return s.walk(queue, false, visit)
}

func (s *natsStore) walk(queue int, owned bool, visit func(harness.Record)) error {
	for start := uint64(1); ; {
		m, _, err := natsNext(s.files, s.names[queue], false, start, &s.found)
		if err != nil {
			return exceptEnd(err)
		}
		start = m.sequence + 1
		visit(s.decode(m, owned))
	}
}

func (s *natsStore) Newest(queue int, page []harness.Record) ([]harness.Record, error) {
	defer s.endPage(s.beginPage())
	first := len(page)
	m, err := natsLast(s.files, s.names[queue], &s.found)
	for {
		if err != nil {
			return page[first:], exceptEnd(err)
		}
		first--
		page[first] = s.decode(m, true)
		if first == 0 || page[first].Offset == 0 {
			return page[first:], nil
		}
		m, _, err = natsPrevious(s.files, s.names[queue], false, m.sequence-1, &s.found)
	}
}

func (s *natsStore) Lookup([]byte) (harness.Record, bool, error) {
	return harness.Record{}, false, harness.ErrNoKeyIndex
}

// Seek starts where the stream reached the time. With one writer, the first message is the answer.
func (s *natsStore) Seek(queue int, unixNanos int64) (int64, bool, error) {
	for start := natsSequenceAt(s.files, time.Unix(0, unixNanos)); ; {
		m, _, err := natsNext(s.files, s.names[queue], false, start, &s.found)
		if err != nil {
			return 0, false, exceptEnd(err)
		}
		if r := s.decode(m, false); r.UnixNanos >= unixNanos {
			return r.Offset, true, nil
		}
		start = m.sequence + 1
	}
}

func (s *natsStore) Close() error { return natsStop(s.files) }
