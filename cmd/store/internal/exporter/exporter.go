// Package exporter writes all that a store holds as JSON Lines, which package importer takes back.
// "store export --help" describes the lines.
//
// An export is of one moment: it reads a snapshot of the files, by a clock that stands still. Its memory does not grow
// with the store. Its lines are in an order in which they can be replayed:
//   - Retired queues come first, so that a message that has used such a name again finds its queue as it was.
//   - Messages and joins come in the order of the log, on which an inbox and a topic's latest values depend.
//   - A queue's line follows its messages, and a cursor's line that of its queue.
//   - Scheduled messages come after all queues, so none can take the offset of a message that is yet to be imported.
//   - The last line says that the export is whole.
package exporter

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/maintenance/snapshot"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/retired"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Options are the callbacks that report how an export goes.
type Options struct {
	Progress func(done, total int64) // in bytes of the log
	Warn     func(text string)       // of what the store holds and the export does not
}

// A Summary counts what an export has.
type Summary struct{ Messages, Queues, Cursors, Scheduled, Settings int64 }

type exporter struct {
	ctx     context.Context
	store   *engine.Engine
	out     *json.Encoder
	opts    Options
	summary Summary
	joins   joinOrder
	leftOut leftOut
	body    []byte // of a message that is compressed in the log
}

// Run exports the store that c names. It takes no lock, and writes nothing there.
func Run(ctx context.Context, c engine.Config, out *json.Encoder, opts Options) (Summary, error) {
	return run(ctx, c, out, opts, joinOrder{limit: joinsPerPass})
}

func run(
	ctx context.Context, c engine.Config, out *json.Encoder, opts Options, joins joinOrder,
) (_ Summary, err error) {
	snap, err := snapshot.Take(ctx, c)
	if err != nil {
		return Summary{}, err
	}
	defer snap.Close()
	now := c.Now()
	snap.Config.Now = func() time.Time { return now }
	store, err := engine.Open(snap.Config)
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	x := &exporter{ctx: ctx, store: store, out: out, opts: opts, joins: joins}
	steps := []func() error{
		x.writeHeader, x.writeSettings, x.writeRetired, x.writeLog, x.writeQueues, x.writeReservations,
		x.writeCursors, x.writeScheduled, x.writeWarnings,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return x.summary, err
		}
	}
	return x.summary, out.Encode(msgjson.StateObject{Kind: msgjson.KindEnd})
}

// writeHeader names the store by a digest. The identity itself has to stay secret: it keys the names of the pieces in
// an encrypted backup, and the checksums by which a restore tells the store's records from forged ones.
func (x *exporter) writeHeader() error {
	id := x.store.ID()
	digest := sha256.Sum256(append([]byte("export\x00"), id[:]...))
	return x.out.Encode(msgjson.StateObject{
		Kind: msgjson.KindExport, Version: msgjson.ExportVersion, Store: hex.EncodeToString(digest[:len(id)]),
		ExportedAt: formatStamp(x.store.Now()),
	})
}

func formatStamp(s commitlog.Stamp) string { return timetext.Format(s.Time().Std()) }

// writeSettings writes those that have been set, for the store and then for each topic.
func (x *exporter) writeSettings() error {
	view := x.store.Views.Load().Settings
	for _, topic := range append([]string{""}, view.Topics()...) {
		for _, s := range view.All(topic) {
			if s.Source == settings.BuiltIn || s.Source == settings.Store && topic != "" {
				continue
			}
			x.summary.Settings++
			line := msgjson.StateObject{
				Kind: msgjson.KindSetting, Topic: topic, Name: s.ID.String(), Value: s.ID.Format(s.Value),
			}
			if err := x.out.Encode(line); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeLog writes the live messages and the joins of the cursors that exist, in the order of the log.
func (x *exporter) writeLog() error {
	end := x.store.Applied()
	err := x.store.Log.Scan(commitlog.Origin, end, func(r *commitlog.Record) error {
		if err := x.ctx.Err(); err != nil {
			return err
		}
		x.opts.Progress(int64(r.Position), int64(end))
		if r.Kind == commitlog.KindMessage {
			return x.writeMessage(r)
		}
		return x.noteLeftOut(r)
	})
	if err != nil {
		return err
	}
	return x.writeJoinsBefore(end)
}

// isLive reports whether a record that has an offset is neither dead nor expired.
func (x *exporter) isLive(r *commitlog.Record) (live bool, _ error) {
	expired, err := x.store.Expired(x.ctx, r.Queue)
	if err != nil || expired.Contains(r.Offset) {
		return false, err
	}
	err = x.store.WithViews(x.ctx, func(views *viewset.Set) error {
		dead, err := views.IsDead(r.Queue, r.Offset)
		live = !dead
		return err
	})
	return live, err
}

func (x *exporter) writeMessage(r *commitlog.Record) error {
	if live, err := x.isLive(r); !live || err != nil {
		return err
	}
	if err := x.writeJoinsBefore(r.Position); err != nil {
		return err
	}
	record := recordOf(r, r.Queue)
	if r.Compressed {
		body, err := x.store.Codec.Expand(x.body[:0], bytes.Clone(r.Body))
		if err != nil {
			return fmt.Errorf("%w: the compressed body at the position %d: %w", braid.ErrDamaged, r.Position, err)
		}
		x.body = body
		record.Body = body
	}
	if r.KeyIsDedupeKey {
		x.noteDedupeKey(record.Topic, r.StoredAt)
	}
	x.summary.Messages++
	return x.out.Encode(msgjson.ObjectOf(&record))
}

// recordOf returns a record of the log as a message of a queue, and shares its bytes.
func recordOf(r *commitlog.Record, queue commitlog.QueueName) braid.Record {
	record := braid.Record{
		Message: braid.Message{Key: r.Key, Body: r.Body, LookupKeys: r.LookupKeys, Tag: r.Tag, Time: r.Time.Std()},
		Offset:  braid.Offset(r.Offset), StoredAt: r.StoredAt.Time().Std(),
	}
	record.Topic, record.Queue = queue.Split()
	if r.Expires != 0 {
		record.ExpiresAt = r.Expires.Time().Std()
	}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, braid.Header(h))
	}
	return record
}

// writeRetired writes the next offsets of the queues that have been retired. It gives no name, since an erasure may
// have removed that.
func (x *exporter) writeRetired() error {
	return x.store.WithViews(x.ctx, func(views *viewset.Set) error {
		return views.Retired.Export(func(part retired.Part) error {
			if err := x.ctx.Err(); err != nil {
				return err
			}
			return x.out.Encode(msgjson.RetiredObjectOf(part))
		})
	})
}

// writeQueues writes all other queues, emptied and deleted ones included.
func (x *exporter) writeQueues() error {
	var last commitlog.QueueName // The listing starts again if the views have to be rebuilt.
	return x.store.WithViews(x.ctx, func(views *viewset.Set) error {
		return views.EachQueue("", func(queue commitlog.QueueName) error {
			if queue.Internal() || queue <= last {
				return nil
			}
			if isRetired, err := views.IsRetired(queue); isRetired || err != nil {
				return err
			}
			if err := x.writeQueue(queue); err != nil {
				return err
			}
			last = queue
			return nil
		})
	})
}

func (x *exporter) writeQueue(queue commitlog.QueueName) error {
	info, err := x.store.Info(x.ctx, queue)
	if err != nil || info.Next == 0 {
		return err
	}
	start, err := x.store.StartOf(x.ctx, info.Queue)
	if err != nil {
		return err
	}
	line := msgjson.StateObject{
		Kind: msgjson.KindQueue, Deleted: !info.Exists,
		StartOffset: braid.Offset(start), NextOffset: braid.Offset(info.Next),
	}
	line.Topic, line.Queue = info.Queue.Split()
	if info.Exists {
		x.summary.Queues++
	}
	return x.out.Encode(line)
}

// writeReservations writes the offsets that an earlier import has found missing, and that appends skip. The store knows
// their queues only by digests, which are the same in every store.
func (x *exporter) writeReservations() error {
	return x.store.WithViews(x.ctx, func(views *viewset.Set) error {
		return views.EachQueue(viewset.ReservationPrefix, func(name commitlog.QueueName) error {
			_, digest := name.Split()
			next := braid.Offset(views.Reservations.Offset(name))
			return x.out.Encode(msgjson.StateObject{Kind: msgjson.KindReserved, Name: digest, NextOffset: next})
		})
	})
}

// writeScheduled writes the scheduled messages in the order of their appends, which decides among equal times.
func (x *exporter) writeScheduled() (writeErr error) {
	all := query.Range{Queue: pending.Scheduled, To: commitlog.EndOffset}
	err := x.store.Read(x.ctx, &all, func(r *commitlog.Record) bool {
		if x.store.HasExpired(r) {
			return true
		}
		envelope := pending.EnvelopeOf(r)
		id := query.ID{Queue: envelope.Queue, Offset: r.Offset, StoredAt: r.StoredAt, Scheduled: true}
		record := recordOf(r, envelope.Queue)
		x.summary.Scheduled++
		writeErr = x.out.Encode(msgjson.ScheduledObjectOf(&record, braid.ID(id.String()), r.OwnTime, envelope.Due.Std()))
		return writeErr == nil
	})
	return cmp.Or(writeErr, err)
}
