package importer

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/errs"
)

// A rocketSource is a broker's store folder.
type rocketSource struct {
	root  string
	files []*logFile
}

// OpenRocketMQ lists a RocketMQ broker's store folder, or the commitlog folder in it.
func OpenRocketMQ(path string) (Source, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	src, dir := &rocketSource{root: path}, filepath.Join(path, "commitlog")
	if full, err := filepath.Abs(path); err == nil && filepath.Base(full) == "commitlog" && !isFolder(dir) {
		src.root, dir = filepath.Dir(full), path
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "dledger-") && entry.IsDir() {
			return nil, fmt.Errorf("%s: %w", filepath.Join(path, entry.Name()), unsupportedf("the broker keeps its log in DLedger's format"))
		}
	}
	if !isFolder(dir) {
		return nil, errs.Invalidf("%s is not a RocketMQ store: it has no commitlog folder", path)
	}
	if src.files, err = listNumbered(dir); err != nil {
		return nil, err
	}
	if all, _ := os.ReadDir(dir); len(src.files) == 0 && len(all) > 0 { // it has just been read
		return nil, errs.Invalidf("%s is not RocketMQ's: no file in it has 20 digits for a name", dir)
	}
	return src, nil
}

func listNumbered(dir string) (files []*logFile, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if base, ok := numberIn(entry.Name()); ok {
			f, err := statLog(dir, entry.Name(), base)
			if err != nil {
				return nil, err
			}
			files = append(files, f)
		}
	}
	return files, nil
}

// A rocketReader reads the commit log twice. The survey checks it, and finds the queues that start
// again from 0 because their topic was deleted and made anew. The second pass takes what is in a queue.
type rocketReader struct {
	to        *sink
	meter     meter
	unpacker  unpacker
	message   message
	queues    map[queueID]*rocketQueue
	delivered map[string]int64 // by queue of the delay topic, the offset up to which it is
	storeTime int64            // of the last good record
}

type rocketQueue struct {
	since int64 // the position of its first record since it was last made
	last  int64 // the offset of its last
}

func (src *rocketSource) feed(ctx context.Context, to *sink) error {
	cursors, err := readConsumerOffsets(to, src.root)
	if err != nil {
		return err
	}
	r := &rocketReader{
		to: to, meter: meter{to: to, total: sizeOf(src.files)}, unpacker: unpacker{limit: blockBytes},
		queues: map[queueID]*rocketQueue{}, delivered: readDelayOffsets(to, src.root),
	}
	if err := r.survey(ctx, src.files); err != nil {
		return err
	}
	for _, f := range src.files {
		err := f.read(func(w *window) error {
			position, _, err := walkRocket(w, func(record *rocketRecord) error {
				r.meter.add(record.size)
				return cmp.Or(r.importRecord(ctx, record), ctx.Err())
			})
			switch {
			case !isFlaw(err):
				return err
			case position < w.end:
				return w.at(position).wrap(damagedf("it changed during the import: %w", err))
			}
			return nil
		})
		if err != nil {
			return err
		}
		r.meter.add(f.info.Size() - f.end)
	}
	if err := src.importExpiredQueues(ctx, to); err != nil {
		return err
	}
	return importCursors(ctx, to, cursors)
}

// survey cuts each file's end to its last record.
func (r *rocketReader) survey(ctx context.Context, files []*logFile) error {
	ended := false
	var expected int64 // where the next file starts
	for i, f := range files {
		var position int64
		err := f.read(func(w *window) (err error) {
			switch {
			case ended:
				return nil
			case i > 0 && f.base != expected:
				return f.at(0).wrap(damagedf("the file before it ends at position %d, so %020d is missing", expected, expected))
			}
			var length int64
			position, length, err = walkRocket(w, func(record *rocketRecord) error {
				r.meter.add(record.size)
				return cmp.Or(r.note(record), ctx.Err())
			})
			if expected, ended = f.base+length, isFlaw(err); ended {
				return r.judgeTail(ctx, w, position, err, files[i+1:])
			}
			return err
		})
		if err != nil {
			return err
		}
		r.meter.add(f.info.Size() - position)
		f.end = position
	}
	return nil
}

func (r *rocketReader) note(record *rocketRecord) error {
	r.storeTime = record.storeTime
	if _, skipped := r.reasonToSkip(record); skipped {
		return nil
	}
	switch q := r.queues[record.queue]; {
	case q != nil && record.offset > q.last:
		q.last = record.offset
	case q != nil && record.offset > 0:
		return record.at.wrap(damagedf("offset %d of %s follows offset %d", record.offset, record.queue, q.last))
	case q != nil:
		r.to.warnf("%s: %s starts again from offset 0, as after a topic is deleted; its earlier messages are left out", record.at, record.queue)
		fallthrough
	default:
		r.queues[record.queue] = &rocketQueue{record.position, record.offset}
	}
	return nil
}

// judgeTail decides what the bytes after the last good record are: space that was allocated ahead, a
// torn write, or damage.
func (r *rocketReader) judgeTail(ctx context.Context, w *window, position int64, why error, later []*logFile) error {
	damage := w.at(position).wrap(damagedf("%w", why))
	for _, f := range later {
		err := f.read(func(next *window) error {
			written, err := next.written(ctx, 0)
			if err == nil && written > 0 {
				return damage
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	written, err := w.written(ctx, position)
	if err != nil || written == position {
		return err
	}
	damaged, err := w.intactIn(ctx, position+1, written, rocketMagicV1>>24, rocketMagicAt, func(candidate int64) (bool, int64, error) {
		// A broker that recovers from a crash writes over what it has cut off, so older records may
		// lie past the end.
		record, err := readRocketRecord(w, candidate)
		return err == nil && record.storeTime >= r.storeTime, record.size, err
	})
	switch {
	case err != nil:
		return err
	case damaged:
		return damage
	}
	r.to.tornTail(w.at(position), written-position, why)
	return nil
}

func (r *rocketReader) reasonToSkip(record *rocketRecord) (Reason, bool) {
	switch record.flags & rocketTxnMask {
	case rocketPrepared:
		return skipPrepared, true
	case rocketRollback:
		return skipRollback, true
	}
	if record.queue.topic == delayTopic && r.delivered != nil && record.offset >= r.delivered[record.queue.queue] {
		return skipUndelivered, true
	}
	return systemTopic(record.queue.topic)
}

const delayTopic = "SCHEDULE_TOPIC_XXXX"

// systemTopic reports whether a topic is the broker's own. Retry, dead-letter and trace topics are
// not: people consume them.
func systemTopic(topic string) (Reason, bool) {
	switch topic {
	case delayTopic, "rmq_sys_wheel_timer":
		return skipDelayed, true
	case "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC":
		return skipPrepared, true
	case "RMQ_SYS_TRANS_OP_HALF_TOPIC", "RMQ_SYS_ROCKSDB_TRANS_OP_HALF_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT":
		return skipSystem, true
	}
	return skipSystem, strings.HasPrefix(topic, "rmq_sys_") && !strings.HasPrefix(topic, "rmq_sys_TRACE_DATA_")
}

func (r *rocketReader) importRecord(ctx context.Context, record *rocketRecord) error {
	if why, skipped := r.reasonToSkip(record); skipped {
		if r.to.skip(why, 1); why == skipUndelivered {
			r.to.warnOnce(record.at, "a delayed message that the broker has not yet delivered is left out")
		}
		return nil
	}
	switch q := r.queues[record.queue]; {
	case q == nil:
		return record.at.wrap(damagedf("it changed during the import"))
	case record.position < q.since:
		r.to.skip(skipRecreated, 1)
		return nil
	case record.position == q.since:
		if err := r.to.begin(ctx, record.queue, braid.Offset(record.offset)); err != nil {
			return record.at.wrap(err)
		}
	}
	return record.each(&r.unpacker, func(offset int64, body, properties []byte) error {
		m := &r.message
		m.queue, m.offset, m.at = record.queue, braid.Offset(offset), record.at
		m.Body, m.Time = body, r.to.timeOf(record.at, record.bornTime)
		m.label(r.to, properties)
		return r.to.put(ctx, m)
	})
}

// importExpiredQueues gives their next offsets to the queues that have no record left in the commit
// log. Only their consume queues still know them.
func (src *rocketSource) importExpiredQueues(ctx context.Context, to *sink) error {
	root := filepath.Join(src.root, "consumequeue")
	if len(src.files) == 0 || !isFolder(root) {
		return nil
	}
	topics, err := os.ReadDir(root)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		dir := filepath.Join(root, topic.Name())
		if _, system := systemTopic(topic.Name()); system || !isFolder(dir) {
			continue
		}
		queues, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, queue := range queues {
			id := queueID{topic.Name(), queue.Name()}
			if _, err := strconv.ParseUint(id.queue, 10, 31); err != nil || to.queues[id] != nil {
				continue
			}
			next, err := expiredEnd(ctx, filepath.Join(dir, id.queue), src.files[0].base)
			if err == nil && next > 0 {
				err = cmp.Or(to.begin(ctx, id, next), to.end(ctx, id, next))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", dir, err)
			}
		}
	}
	return nil
}

// expiredEnd returns the offset after a consume queue's last entry, if that points below the commit
// log's start, and else 0.
func expiredEnd(ctx context.Context, dir string, logStart int64) (next braid.Offset, err error) {
	const entryBytes = 20 // a position, a length and the hash of a tag
	files, err := listNumbered(dir)
	for i, found := len(files)-1, false; i >= 0 && !found && err == nil; i-- {
		err = files[i].read(func(w *window) error {
			written, err := w.written(ctx, 0)
			if found = written > 0; !found {
				return err
			}
			last := (written - 1) / entryBytes * entryBytes
			entry, err := w.bytes(last, entryBytes)
			if f := (fields{rest: entry}); f.int64() < logStart && f.int32() > 0 {
				next = braid.Offset((w.base+last)/entryBytes + 1)
			}
			return err
		})
	}
	return next, err
}
