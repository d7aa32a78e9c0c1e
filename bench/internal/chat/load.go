package chat

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// A Loaded is the size of a store that holds the history.
type Loaded struct {
	DiskBytes    float64 // for each message, without FreeBytes
	FreeBytes    int64   // see Store.FreeBytes
	ContentBytes int64   // of all keys, senders and bodies
}

// fill makes a store of the history, and closes it. It leaves DiskBytes to the caller.
func (w *world) fill(o *Orders, c Contender, config Config) (_ Loaded, err error) {
	config.Loading = true
	s, err := c.Open(config)
	if err != nil {
		return Loaded{}, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	l := loader{world: w, store: s, contender: c}
	if err := l.loadHistory(); err != nil {
		return Loaded{}, fmt.Errorf("load the messages: %w", err)
	}
	if !o.Workload.NoCursors {
		if err := l.loadCursors(); err != nil {
			return Loaded{}, fmt.Errorf("load the cursors: %w", err)
		}
	}
	if o.Workload.Compacted {
		err = w.compact(s)
	} else {
		err = s.Settle(o.QuietPeriod)
	}
	if err != nil {
		return Loaded{}, err
	}
	free, err := s.FreeBytes()
	return Loaded{FreeBytes: free, ContentBytes: l.contentBytes}, err
}

// compact compacts a loaded store. It then reads every message, and tries each conversation's indexes.
func (w *world) compact(s Store) error {
	if err := s.Compact(); err != nil {
		return fmt.Errorf("compact: %w", err)
	}
	c := client{world: w, store: s}
	for _, r := range w.used {
		c.in = w.conversation(r)
		ask := call{arrival: arrival{rank: r}, choice: w.random.Uint32()}
		err := errors.Join(c.lookup(&ask), c.seek(&ask))
		for before := w.next(r); before > 0 && err == nil; before -= PageLength {
			err = c.readPage(before)
		}
		if err != nil {
			return fmt.Errorf("after compacting, in %s: %w", c.in.name, err)
		}
	}
	return nil
}

// A loader gives a store the history.
type loader struct {
	*world
	store     Store
	contender Contender

	contentBytes int64
}

// A past is a message of the history.
type past struct {
	arrival
	offset Offset
}

func (l *loader) loadHistory() error {
	runLength := max(l.contender.LoadRun, l.contender.LoadBatch)
	run := make([]past, 0, min(runLength, l.size.Messages))
	err := l.replayHistory(func(a arrival, offset Offset) error {
		if len(run) == runLength {
			if err := l.loadMessages(run); err != nil {
				return err
			}
			run = run[:0]
		}
		run = append(run, past{a, offset})
		return nil
	})
	if err != nil {
		return err
	}
	return l.loadMessages(run)
}

// sort puts messages in the order in which their conversations began, which is that of the peers' numbers for them.
func (l *loader) sort(run []past) {
	began := make([]int32, len(l.rooms))
	for i, r := range l.used {
		began[r] = int32(i)
	}
	slices.SortFunc(run, func(a, b past) int {
		if a.rank == b.rank {
			return cmp.Compare(a.offset, b.offset)
		}
		return cmp.Compare(began[a.rank], began[b.rank])
	})
}

func (l *loader) loadMessages(run []past) error {
	if l.contender.LoadRun > 0 {
		l.sort(run)
	}
	var batch []Message
	var buf []byte
	var in conversation
	for part := range slices.Chunk(run, l.contender.LoadBatch) {
		batch = slices.Grow(batch[:0], len(part))
		buf = buf[:0]
		for _, p := range part {
			if in.name == "" || in.rank != p.rank {
				in = l.conversation(p.rank)
			}
			var m Message
			m, buf = l.message(buf, &in, p.offset, p.offset, p.unixNanos)
			batch = append(batch, m)
			l.contentBytes += int64(len(m.Key) + len(m.Sender) + len(m.Body))
		}
		if err := l.store.Load(batch, nil); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) loadCursors() error {
	var cursors []Cursor
	for _, r := range l.used {
		in := l.conversation(r)
		for which, user := range in.users {
			cursors = append(cursors, Cursor{user, in.name, Offset(l.rooms[r].cursorStored[which].Load() - 1)})
		}
	}
	if l.contender.LoadRun > 0 {
		slices.SortFunc(cursors, func(a, b Cursor) int { return cmp.Compare(a.User, b.User) })
	}
	for batch := range slices.Chunk(cursors, l.contender.LoadBatch) {
		if err := l.store.Load(nil, batch); err != nil {
			return err
		}
	}
	return nil
}
