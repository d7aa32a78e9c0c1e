package chatstores

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/braidlog/braid/bench/internal/chat"
)

// A table is the first byte of a key in an ordered key-value store:
//
//	heads     name                    → id, next offset, latest time
//	messages  conversation, offset    → time, how far that is behind, key, sender, body
//	keys      conversation, key       → offset
//	cursors   user, name              → offset
//
// A conversation is its name where the store compresses keys, and else its id. All names have one length, and so do
// all users' and all keys.
type table byte

const (
	heads table = iota + 1
	messages
	keys
	cursors
)

// A kvReader reads one state of a store. Keys and values are lent until its next call.
type kvReader interface {
	// get returns nil if there is no such key.
	get(key []byte) ([]byte, error)
	// ascend visits the keys from one on, and descend those before it, as long as they share its first prefix bytes.
	// They visit each key without those bytes.
	ascend(from []byte, prefix int, visit func(key, value []byte) (more bool)) error
	descend(before []byte, prefix int, visit func(key, value []byte) (more bool)) error
}

// A kvWriter is a transaction. It may keep the keys and values that it is given.
type kvWriter interface {
	kvReader
	set(key, value []byte) error
	delete(key []byte) error
}

// A kvEngine is an ordered key-value store.
type kvEngine interface {
	view(func(kvReader) error) error
	// update commits a write. No other write to the same conversation runs meanwhile.
	update(conversation string, write func(kvWriter) error) error

	Owed() (int64, error)
	Settle(quietPeriod time.Duration) error
	Compact() error
	FreeBytes() (int64, error)
	Close() error
}

// kvStore is a chat store on a kvEngine.
type kvStore struct {
	kvEngine
	feed
	numbered bool // rows have a conversation's id in place of its name
	// readsFirst has a writer read the rows that it will change before it starts to write. So the one transaction that
	// the engine allows at a time does not wait for the disk.
	readsFirst bool
	loaded     loadedHeads
}

func keyOf(t table, parts ...string) []byte {
	key := append(make([]byte, 0, 40), byte(t))
	for _, part := range parts {
		key = append(key, part...)
	}
	return key
}

func readHead(r kvReader, name string) (h head, _ error) {
	value, err := r.get(keyOf(heads, name))
	if value == nil {
		return h, err
	}
	h.id = binary.BigEndian.Uint32(value)
	h.next = offsetIn(value[4:])
	h.latest = int64(binary.BigEndian.Uint64(value[8:]))
	return h, err
}

func (h head) encode() []byte {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, 16), h.id)
	b = appendOffset(b, h.next)
	return binary.BigEndian.AppendUint64(b, uint64(h.latest))
}

func appendOffset(b []byte, offset chat.Offset) []byte {
	return binary.BigEndian.AppendUint32(b, uint32(min(offset, math.MaxUint32)))
}

func offsetIn(b []byte) chat.Offset { return chat.Offset(binary.BigEndian.Uint32(b)) }

// A rowPrefix stands for a conversation in the keys of its rows.
type rowPrefix string

func (s *kvStore) prefixOf(name string, h head) rowPrefix {
	if s.numbered {
		return rowPrefix(binary.BigEndian.AppendUint32(nil, h.id))
	}
	return rowPrefix(name)
}

// findPrefix reads the head only if it has to.
func (s *kvStore) findPrefix(r kvReader, name string) (rowPrefix, error) {
	if !s.numbered {
		return rowPrefix(name), nil
	}
	h, err := readHead(r, name)
	return s.prefixOf(name, h), err
}

func (p rowPrefix) message(offset chat.Offset) []byte {
	return appendOffset(keyOf(messages, string(p)), offset)
}
func (p rowPrefix) key(key []byte) []byte { return append(keyOf(keys, string(p)), key...) }

// appendMessage appends a message, unless it is to be deduplicated and its key is there.
func (s *kvStore) appendMessage(w kvWriter, m *chat.Message, dedupe bool) (_ chat.Offset, duplicate bool, _ error) {
	h, err := readHead(w, m.Conversation)
	if err != nil {
		return 0, false, err
	}
	if h.id == 0 && s.numbered {
		h.id, err = newID(w)
		if err != nil {
			return 0, false, err
		}
	}
	if dedupe {
		first, err := w.get(s.prefixOf(m.Conversation, h).key(m.Key))
		if err != nil {
			return 0, false, err
		}
		if first != nil {
			return offsetIn(first), true, nil
		}
	}
	offset, behind := h.add(m)
	return offset, false, errors.Join(s.insert(w, h, m, offset, behind), saveHead(w, m.Conversation, h))
}

func (s *kvStore) insert(w kvWriter, h head, m *chat.Message, offset chat.Offset, behind int64) error {
	prefix := s.prefixOf(m.Conversation, h)
	return errors.Join(
		w.set(prefix.message(offset), encodeMessage(m, behind)),
		w.set(prefix.key(m.Key), appendOffset(nil, offset)))
}

func saveHead(w kvWriter, name string, h head) error { return w.set(keyOf(heads, name), h.encode()) }

// lastID is the name of a head that has the last id to be given.
const lastID = "last"

func newID(w kvWriter) (uint32, error) {
	last, err := readHead(w, lastID)
	if err != nil {
		return 0, err
	}
	last.id++
	return last.id, saveHead(w, lastID, last)
}

// write commits a change of a conversation's messages, of which one is at an offset, and perhaps of a key.
func (s *kvStore) write(name string, offset chat.Offset, key []byte, change func(kvWriter) error) error {
	if s.readsFirst {
		err := s.view(func(r kvReader) error {
			prefix, err := s.findPrefix(r, name)
			_, keyErr := r.get(prefix.key(key))
			_, messageErr := r.get(prefix.message(offset))
			return errors.Join(err, keyErr, messageErr)
		})
		if err != nil {
			return err
		}
	}
	return s.update(name, change)
}

func (s *kvStore) send(m chat.Message, dedupe bool) (offset chat.Offset, duplicate bool, _ error) {
	err := s.write(m.Conversation, chat.End, m.Key, func(w kvWriter) (err error) {
		offset, duplicate, err = s.appendMessage(w, &m, dedupe)
		return err
	})
	if err == nil && !duplicate {
		s.publish(m, offset)
	}
	return offset, duplicate, err
}

func (s *kvStore) Send(m chat.Message) (chat.Offset, bool, error) { return s.send(m, true) }

func (s *kvStore) Edit(m chat.Message) (chat.Offset, error) {
	offset, _, err := s.send(m, false)
	return offset, err
}

func (s *kvStore) Delete(name string, offset chat.Offset) error {
	return s.write(name, offset, nil, func(w kvWriter) error {
		prefix, err := s.findPrefix(w, name)
		if err != nil {
			return err
		}
		key := prefix.message(offset)
		value, err := w.get(key)
		if value == nil {
			return err
		}
		r, _ := decodeMessage(name, offset, bytes.Clone(value))
		return errors.Join(w.delete(key), w.delete(prefix.key(r.Key)))
	})
}

func setCursor(w kvWriter, c chat.Cursor) error {
	return w.set(keyOf(cursors, c.User, c.Conversation), appendOffset(nil, c.Next))
}

func (s *kvStore) MarkRead(c chat.Cursor) error {
	if s.readsFirst {
		err := s.view(func(r kvReader) error {
			_, err := r.get(keyOf(cursors, c.User, c.Conversation))
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.update(c.Conversation, func(w kvWriter) error { return setCursor(w, c) })
}

func (s *kvStore) Load(messages []chat.Message, cursors []chat.Cursor) error {
	return s.update("", func(w kvWriter) error {
		insert := func(h head, m *chat.Message, offset chat.Offset, behind int64) error {
			return s.insert(w, h, m, offset, behind)
		}
		save := func(name string, h head) error { return saveHead(w, name, h) }
		if err := s.loaded.load(messages, insert, save); err != nil {
			return err
		}
		for _, c := range cursors {
			if err := setCursor(w, c); err != nil {
				return err
			}
		}
		return save(lastID, head{id: uint32(len(s.loaded))})
	})
}

func (s *kvStore) Page(name string, before chat.Offset, page *chat.Page) ([]chat.Record, error) {
	first := len(page.Records)
	buffer := bufferOf[[]byte](page)
	*buffer = (*buffer)[:0]
	err := s.view(func(r kvReader) error {
		prefix, err := s.findPrefix(r, name)
		if err != nil {
			return err
		}
		return r.descend(prefix.message(before), 1+len(prefix), func(key, value []byte) bool {
			first--
			*buffer = append(*buffer, value...)
			page.Records[first], _ = decodeMessage(name, offsetIn(key), (*buffer)[len(*buffer)-len(value):])
			return first > 0
		})
	})
	return page.Records[first:], err
}

func (s *kvStore) Inbox(user string, visit func(string, int64)) error {
	return s.view(func(r kvReader) error {
		var found []chat.Cursor
		from := keyOf(cursors, user)
		err := r.ascend(from, len(from), func(key, value []byte) bool {
			found = append(found, chat.Cursor{Conversation: string(key), Next: offsetIn(value)})
			return true
		})
		if err != nil {
			return err
		}
		for _, c := range found {
			h, err := readHead(r, c.Conversation)
			if err != nil {
				return err
			}
			visit(c.Conversation, int64(h.next-c.Next))
		}
		return nil
	})
}

func (s *kvStore) Lookup(name string, key []byte) (record chat.Record, found bool, _ error) {
	err := s.view(func(r kvReader) error {
		prefix, err := s.findPrefix(r, name)
		if err != nil {
			return err
		}
		place, err := r.get(prefix.key(key))
		if place == nil {
			return err
		}
		offset := offsetIn(place)
		value, err := r.get(prefix.message(offset))
		found = value != nil
		if found {
			record, _ = decodeMessage(name, offset, bytes.Clone(value))
		}
		return err
	})
	return record, found, err
}

func (s *kvStore) Seek(name string, unixNanos int64) (answer chat.Offset, answered bool, _ error) {
	err := s.view(func(r kvReader) error {
		h, err := readHead(r, name)
		if err != nil {
			return err
		}
		prefix := s.prefixOf(name, h)
		firstFrom := func(from chat.Offset) (offset chat.Offset, latest int64, found bool, _ error) {
			err := r.ascend(prefix.message(from), 1+len(prefix), func(key, value []byte) bool {
				record, behind := decodeMessage(name, offsetIn(key), value)
				offset = record.Offset
				latest = record.UnixNanos + behind
				found = true
				return false
			})
			return offset, latest, found, err
		}
		answer, answered, err = bisect(h.next, unixNanos, firstFrom)
		return err
	})
	return answer, answered, err
}
