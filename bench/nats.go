package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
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
	tally
	copier
	files    natsFiles
	names    []string
	buffered bool
	latest   int64 // the stream's time, which must not go back
	header   []byte
	found    natsMessage
}

const natsOffsetBytes = 4

func natsCannot(w workload) string {
	if w.byKey {
		return "its one index by name, the subject, holds the queues"
	}
	return ""
}

func openNATS(c storeConfig) (store, error) {
	s := &natsStore{tally: newTally(c), names: c.queues, buffered: c.batched || c.concurrent}
	s.groupCommit = groupCommit{commit: s.appendBatch, concurrent: c.concurrent}
	var err error
	s.files, err = natsOpen(server.FileStoreConfig{
		StoreDir:           c.dir,
		BlockSize:          8 << 20,
		CacheExpire:        time.Minute,
		SubjectStateExpire: time.Hour,
		AsyncFlush:         s.buffered,
		SyncAlways:         c.durability == durable,
		SyncOnFlush:        c.durability == durable && s.buffered,
	}, server.StreamConfig{Name: topic, Subjects: []string{"*"}, Storage: server.FileStorage})
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	return s, nil
}

func (s *natsStore) appendBatch(batch []message, offsets []int64) error {
	for i, m := range batch {
		offsets[i], _ = s.next(m)
		s.latest = max(s.latest, m.unixNanos)
		s.header = binary.BigEndian.AppendUint32(s.header[:0], uint32(offsets[i]))
		s.header = append(binary.AppendVarint(s.header, s.latest-m.unixNanos), m.key...)
		if err := natsPut(s.files, s.names[m.queue], s.header, m.body, s.sequence, s.latest, 0, false); err != nil {
			return err
		}
	}
	if s.buffered {
		return natsFlush(s.files)
	}
	return nil
}

// sync ends with a flush, which reports any failure of the blocks' sync.
func (s *natsStore) sync() error {
	natsSyncBlocks(s.files)
	return natsFlush(s.files)
}

// settle has nothing to do: a stream with no deletions is as compact as it gets.
func (s *natsStore) settle() error { return nil }

func (s *natsStore) decode(m *natsMessage, owned bool) record {
	behind, n := binary.Varint(m.header[natsOffsetBytes:])
	r := record{
		offset:    int64(binary.BigEndian.Uint32(m.header)),
		unixNanos: m.unixNanos - behind,
		key:       m.header[natsOffsetBytes+n:],
		body:      m.body,
	}
	if owned {
		r.key, r.body = s.clone(r.key), s.clone(r.body)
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

func (s *natsStore) read(queue int, visit func(record)) error { return s.walk(queue, true, visit) }
func (s *natsStore) scan(queue int, visit func(record)) error { return s.walk(queue, false, visit) }

func (s *natsStore) walk(queue int, owned bool, visit func(record)) error {
	for start := uint64(1); ; {
		m, _, err := natsNext(s.files, s.names[queue], false, start, &s.found)
		if err != nil {
			return exceptEnd(err)
		}
		start = m.sequence + 1
		visit(s.decode(m, owned))
	}
}

func (s *natsStore) newest(queue int, page []record) ([]record, error) {
	first := len(page)
	m, err := natsLast(s.files, s.names[queue], &s.found)
	for err == nil {
		first--
		if page[first] = s.decode(m, true); first == 0 || page[first].offset == 0 {
			break
		}
		m, _, err = natsPrevious(s.files, s.names[queue], false, m.sequence-1, &s.found)
	}
	return page[first:], exceptEnd(err)
}

func (s *natsStore) lookup([]byte) (record, bool, error) { return record{}, false, errNoKeyIndex }

// seek starts where the stream reached the time. With one writer, the first message is the answer.
func (s *natsStore) seek(queue int, unixNanos int64) (int64, bool, error) {
	for start := natsSequenceAt(s.files, time.Unix(0, unixNanos)); ; {
		m, _, err := natsNext(s.files, s.names[queue], false, start, &s.found)
		if err != nil {
			return 0, false, exceptEnd(err)
		}
		if r := s.decode(m, false); r.unixNanos >= unixNanos {
			return r.offset, true, nil
		}
		start = m.sequence + 1
	}
}

func (s *natsStore) close() error { return natsStop(s.files) }
