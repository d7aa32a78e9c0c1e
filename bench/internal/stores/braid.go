package stores

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

// Braid is Braid with its default settings, through its public API.
type Braid struct {
	DB      *braid.Store
	Names   []string
	handles []*braid.Queue // nil if they are made for each call
	batch   braid.Batch
	page    braid.Page
}

// OpenBraid opens Braid with a handle for each queue, as an application would keep them.
func OpenBraid(c harness.StoreConfig) (harness.Store, error) {
	if c.StaysFresh {
		if err := postponeCleaning(c.Dir); err != nil {
			return nil, err
		}
	}
	s, err := OpenBareBraid(c.Dir, c.Queues, braid.Options{Async: c.Durability == harness.Async})
	if err != nil {
		return nil, err
	}
	s.handles = make([]*braid.Queue, len(c.Queues))
	for i, name := range c.Queues {
		s.handles[i] = s.DB.Queue(harness.Topic, name)
	}
	return s, nil
}

// postponeCleaning keeps the background from sorting a store's log while a row measures it as it was written. It opens
// the store by itself, since a step that an Open has scheduled keeps its time.
func postponeCleaning(dir string) error {
	const day = "86400000"
	db, err := braid.Open(dir, braid.Options{})
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	err = db.Configure(context.Background(), "", map[string]string{"log.cleaner.backoff.ms": day})
	return errors.Join(err, db.Close())
}

// OpenBareBraid keeps no queue handles, so the time and the heap that it takes are Braid's own.
func OpenBareBraid(dir string, queues []string, opts braid.Options) (*Braid, error) {
	db, err := braid.Open(dir, opts)
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	return &Braid{DB: db, Names: queues}, nil
}

func (s *Braid) queue(i int) *braid.Queue {
	if s.handles != nil {
		return s.handles[i]
	}
	return s.DB.Queue(harness.Topic, s.Names[i])
}

func toBraid(m harness.Message) braid.Message {
	return braid.Message{Key: m.Key, Body: m.Body, Time: time.Unix(0, m.UnixNanos)}
}

func fromBraid(r *braid.Record) harness.Record {
	return harness.Record{Offset: int64(r.Offset), UnixNanos: r.Time.UnixNano(), Key: r.Key, Body: r.Body}
}

// Append implements [harness.Store].
func (s *Braid) Append(m harness.Message) (int64, error) {
	receipt, err := s.queue(m.Queue).Append(context.Background(), toBraid(m))
	return int64(receipt.Offset), err
}

// AppendBatch implements [harness.Store].
func (s *Braid) AppendBatch(batch []harness.Message, offsets []int64) error {
	s.batch.Reset()
	for _, m := range batch {
		if err := s.batch.Append(harness.Topic, s.Names[m.Queue], toBraid(m)); err != nil {
			return err
		}
	}
	receipts, err := s.DB.Write(context.Background(), &s.batch)
	for i := range receipts {
		offsets[i] = int64(receipts[i].Offset)
	}
	return err
}

// Sync implements [harness.Store].
func (s *Braid) Sync() error { return s.DB.Sync(context.Background()) }

// Compact finds nothing dead to reclaim, but does all other background work at once.
func (s *Braid) Compact() error { return s.DB.Compact(context.Background(), "") }

// Owed implements [harness.Store].
func (s *Braid) Owed() (int64, error) { return harness.BraidOwed(s.DB) }

// Read implements [harness.Store].
func (s *Braid) Read(queue int, visit func(harness.Record)) error {
	for r, err := range s.queue(queue).Read(context.Background(), 0) {
		if err != nil {
			return err
		}
		visit(fromBraid(&r))
	}
	return nil
}

// Scan implements [harness.Store].
func (s *Braid) Scan(queue int, visit func(harness.Record)) error {
	return s.queue(queue).Scan(context.Background(), 0, func(r *braid.Record) bool {
		visit(fromBraid(r))
		return true
	})
}

// Newest implements [harness.Store].
func (s *Braid) Newest(queue int, page []harness.Record) ([]harness.Record, error) {
	err := s.queue(queue).ReadBefore(context.Background(), &s.page, braid.End, len(page))
	page = page[:0]
	for i := range s.page.Records {
		page = append(page, fromBraid(&s.page.Records[i]))
	}
	return page, err
}

// Get returns the record at an offset.
func (s *Braid) Get(queue int, offset int64) (_ harness.Record, found bool, _ error) {
	records, err := s.queue(queue).After(context.Background(), braid.Offset(offset-1), 1)
	if err != nil || len(records) == 0 {
		return harness.Record{}, false, err
	}
	return fromBraid(&records[0]), true, nil
}

// Lookup implements [harness.Store].
func (s *Braid) Lookup(key []byte) (harness.Record, bool, error) {
	for r, err := range s.DB.Lookup(context.Background(), harness.Topic, key, braid.Limit(1)) {
		return fromBraid(&r), err == nil, err
	}
	return harness.Record{}, false, nil
}

// Seek implements [harness.Store].
func (s *Braid) Seek(queue int, unixNanos int64) (int64, bool, error) {
	offset, found, err := s.queue(queue).OffsetAt(context.Background(), time.Unix(0, unixNanos))
	return int64(offset), found, err
}

// Close implements [harness.Store].
func (s *Braid) Close() error { return s.DB.Close() }
