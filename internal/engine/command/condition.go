package command

import (
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/base/errs"
)

// A KeyCondition is what an append needs of its key. The numbers are part of the Raft log's format.
type KeyCondition uint8

// The conditions.
const (
	AnyKey KeyCondition = iota
	// KeyAbsent needs the key to have no value: no live message, or a tombstone for the last.
	KeyAbsent
	// KeyAt needs the key's last live message to be at an offset.
	KeyAt
)

type queueKey struct {
	queue commitlog.QueueName
	key   string
}

// A version is a key's last message, if it has one.
type version struct {
	exists, tombstone bool
	offset            commitlog.Offset
}

// checkKey refuses a message whose condition on its key does not hold.
func (b *Batch) checkKey(r *commitlog.Record, t *WriteOptions) error {
	latest, err := b.latestVersion(r.Queue, r.Key)
	switch {
	case err != nil, b.rehearses:
		return err
	case t.OnKey == KeyAbsent && latest.exists && !latest.tombstone:
		return fmt.Errorf("%w: the key has a value in %s, at offset %d", errs.Conflict, describe(r.Queue), latest.offset)
	case t.OnKey == KeyAt && !latest.exists:
		return fmt.Errorf("%w: the key has no message in %s, so none at offset %d",
			errs.Conflict, describe(r.Queue), t.Latest)
	case t.OnKey == KeyAt && latest.offset != t.Latest:
		return fmt.Errorf("%w: the key's latest version in %s is at offset %d, not %d",
			errs.Conflict, describe(r.Queue), latest.offset, t.Latest)
	}
	return nil
}

// latestVersion returns a key's last message in a queue as a query would find it after the batch's messages so far.
func (b *Batch) latestVersion(queue commitlog.QueueName, key []byte) (latest version, err error) {
	// take reports whether the search goes on, as it does past an expired message that supersedes nothing.
	take := func(m *commitlog.Record, expired bool) (more bool) {
		if expired {
			return !b.Views.Settings.Compacts(queue)
		}
		latest = version{exists: true, tombstone: m.Body == nil, offset: m.Offset}
		return false
	}
	if own := b.latestInBatch(queue, key); own != nil && !take(own, own.HasExpired(b.now)) {
		return latest, nil
	}
	err = b.eachNewest(indexfile.Query{Queue: queue, Key: key}, func(m *commitlog.Record) (bool, error) {
		return take(m, m.HasExpired(b.now)), nil
	})
	return latest, err
}

// latestInBatch returns the last message with a key that the batch has added to a queue, or nil. It passes over an
// expired message that supersedes nothing.
func (b *Batch) latestInBatch(queue commitlog.QueueName, key []byte) *commitlog.Record {
	if b.rehearses {
		return nil
	}
	for ; b.latestAmong < len(b.Records); b.latestAmong++ {
		r := &b.Records[b.latestAmong]
		if r.Kind == commitlog.KindMessage && r.Key != nil && (!r.HasExpired(b.now) || b.Views.Settings.Compacts(r.Queue)) {
			put(&b.latest, queueKey{r.Queue, string(r.Key)}, b.latestAmong)
		}
	}
	if i, found := b.latest[queueKey{queue, string(key)}]; found {
		return &b.Records[i]
	}
	return nil
}
