//go:build unix

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

// Each topic of a history has so many queues, and each queue one cursor and so many keys.
const queueCount, keyCount = 3, 3

// A kind is what a call does.
type kind string

const (
	appendOne     kind = "Append"
	writeBatch    kind = "Write" // of messages and, if Moves is set, a commit
	commitCursor  kind = "Commit"
	advanceCursor kind = "Advance"

	readFrom   kind = "Read"
	readNewest kind = "Before"
	readInfo   kind = "Info"
	readCount  kind = "Count"
	readKey    kind = "Lookup"
	readLatest kind = "Latest" // of a key in every queue, as of one moment
	readCursor kind = "Cursor"
)

var readKinds = []kind{readFrom, readNewest, readInfo, readCount, readKey, readLatest, readCursor}

// pageSize limits readNewest and readKey.
const pageSize = 3

// A call is what a client asks of a node's store.
type call struct {
	Kind       kind
	Topic      string
	Queue, Key int
	Offset     braid.Offset // to read from, or to move the cursor to
	Messages   []draft
	Moves      bool
	Local      bool
	Deadline   time.Duration // of its context, unless zero
}

// A draft is a message to append. No other has its serial, which starts its body.
type draft struct {
	Serial, Queue, Key, Padding int
	DedupeKey                   string
	Expects                     bool
	Next                        braid.Offset
}

// A verdict is how a call has ended.
type verdict int

const (
	done        verdict = iota
	conflict            // an ExpectNext has failed
	unavailable         // it has had no effect, and never will
	unknown             // it may have had one, or have one later
	failed              // as no fault should make it
)

func verdictOf(err error) verdict {
	switch {
	case errors.Is(err, cluster.ErrUnavailable): // first, so that it is held to its promise whatever else it matches
		return unavailable
	case errors.Is(err, braid.ErrOutcomeUnknown):
		return unknown
	case errors.Is(err, context.DeadlineExceeded):
		return unavailable
	case errors.Is(err, braid.ErrConflict):
		return conflict
	}
	return failed
}

type result struct {
	Verdict  verdict
	Error    string
	Messages []observation // a write's receipts, or what a read has found
	Number   int64
}

func (r result) err() error {
	if r.Verdict == done {
		return nil
	}
	return errors.New(r.Error)
}

// An observation is a message as a receipt or a query has shown it.
type observation struct {
	Serial    int // of the draft, even if that was a duplicate
	Duplicate bool
	Queue     int
	Offset    braid.Offset
	ID        braid.ID
	StoredAt  int64
}

func queueName(queue int) string { return strconv.Itoa(queue) }

func keyName(queue, key int) []byte { return fmt.Append(nil, queue, "-", key) }

func (c *call) perform(ctx context.Context, s *braid.Store) (r result, err error) {
	if c.Local {
		ctx = cluster.Local(ctx)
	}
	if c.Deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Deadline)
		defer cancel()
	}
	q := s.Queue(c.Topic, queueName(c.Queue))
	switch c.Kind {
	case appendOne, writeBatch:
		r.Messages, err = c.write(ctx, s, q.Cursor("g"))
	case commitCursor:
		err = q.Cursor("g").Commit(ctx, c.Offset)
	case advanceCursor:
		err = q.Cursor("g").Advance(ctx, c.Offset)
	case readCount:
		r.Number, err = q.Count(ctx, c.Offset)
	case readInfo:
		info, err := q.Info(ctx)
		return result{Number: int64(info.Next)}, err
	case readCursor:
		info, err := q.Cursor("g").Info(ctx)
		return result{Number: int64(info.Offset)}, err
	default:
		r.Messages, err = c.read(ctx, s, q)
	}
	return r, err
}

func (d draft) message() (braid.Message, []braid.AppendOption) {
	options := []braid.AppendOption{braid.DedupeKey(d.DedupeKey)}
	if d.Expects {
		options = append(options, braid.ExpectNext(d.Next))
	}
	return braid.Message{Key: keyName(d.Queue, d.Key), Body: fmt.Append(nil, d.Serial, strings.Repeat(" ", d.Padding))}, options
}

func (c *call) write(ctx context.Context, s *braid.Store, cursor *braid.Cursor) (seen []observation, err error) {
	receipts := make([]braid.Receipt, 1)
	if c.Kind == appendOne {
		m, options := c.Messages[0].message()
		receipts[0], err = s.Queue(c.Topic, queueName(c.Messages[0].Queue)).Append(ctx, m, options...)
	} else {
		var b braid.Batch // whose Write reports what it has refused
		for _, d := range c.Messages {
			m, options := d.message()
			_ = b.Append(c.Topic, queueName(d.Queue), m, options...)
		}
		if c.Moves {
			_ = b.CommitCursor(cursor, c.Offset)
		}
		receipts, err = s.Write(ctx, &b)
	}
	for i := 0; i < len(receipts) && err == nil; i++ {
		r, queue := receipts[i], 0
		queue, err = strconv.Atoi(r.Queue)
		seen = append(seen, observation{c.Messages[i].Serial, r.Duplicate, queue, r.Offset, r.ID(), r.StoredAt.UnixNano()})
	}
	return seen, err
}

func (c *call) read(ctx context.Context, s *braid.Store, q *braid.Queue) (seen []observation, err error) {
	var records []braid.Record
	switch c.Kind {
	case readFrom:
		q.Read(ctx, c.Offset)(clustertest.Collect(&records, &err))
	case readNewest:
		records, err = q.Before(ctx, braid.End, pageSize)
	case readKey:
		q.Lookup(ctx, keyName(c.Queue, c.Key), braid.Limit(pageSize))(clustertest.Collect(&records, &err))
	default:
		var keys [][]byte
		for queue := range queueCount {
			keys = append(keys, keyName(queue, c.Key))
		}
		var latest []*braid.Record
		latest, err = s.Latest(ctx, c.Topic, keys...)
		for _, r := range latest {
			if r != nil {
				records = append(records, *r)
			}
		}
	}
	for i := 0; i < len(records) && err == nil; i++ {
		r := records[i]
		one := observation{Offset: r.Offset, ID: r.ID(), StoredAt: r.StoredAt.UnixNano()}
		_, err = fmt.Sscan(r.Queue+" "+string(r.Body), &one.Queue, &one.Serial)
		seen = append(seen, one)
	}
	return seen, err
}
