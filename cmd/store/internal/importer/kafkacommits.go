package importer

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/limits"
)

// offsetsTopic holds the commits of consumer groups. All of a group's commits lie in one of its partitions.
const offsetsTopic = "__consumer_offsets"

// A record's key starts with its type, of which the first two are commits and the rest describe groups. Its value
// starts with its version.
const (
	lastCommitKey       = 1
	commitWithExpiry    = 1 // the only version that has an expiry time
	commitWithEpoch     = 3 // the first that has a leader epoch
	commitFlexible      = 4 // the first that has compact strings and tagged fields
	latestCommitVersion = 4
)

type commitKey struct {
	group string
	queue queueID
}

// A commit is the offset that a group reads next.
type commit struct {
	offset      int64
	hasMetadata bool
	unreadable  bool
}

// decodeCommitKey reports whether a key is that of a commit. If so, it is bad unless it is whole.
func decodeCommitKey(data []byte) (key commitKey, isCommit bool, err error) {
	f := fields{rest: data}
	if f.unsigned(2) > lastCommitKey {
		return key, false, nil
	}
	key.group = string(f.take(int64(f.int16())))
	key.queue.topic = string(f.take(int64(f.int16())))
	key.queue.queue = strconv.Itoa(int(f.int32()))
	if !f.whole() {
		return key, true, damagedf("a commit's key does not add up to its length")
	}
	return key, true, nil
}

func decodeCommit(data []byte) commit {
	f := fields{rest: data}
	version := f.unsigned(2)
	offset := f.int64()
	if version >= commitWithEpoch {
		f.int32()
	}
	var metadataBytes int64
	if version < commitFlexible {
		metadataBytes = int64(f.int16())
	} else {
		plusOne, size := binary.Uvarint(f.rest)
		f.take(int64(size))
		metadataBytes = int64(min(plusOne, math.MaxInt32)) - 1
	}
	f.take(max(metadataBytes, 0)) // Null is -1.
	f.int64()                     // the time of the commit
	if version == commitWithExpiry {
		f.int64()
	}
	hasTags := version == commitFlexible && len(f.rest) > 0
	if version > latestCommitVersion || !f.whole() && !hasTags {
		return commit{unreadable: true}
	}
	return commit{offset: offset, hasMetadata: metadataBytes > 0}
}

// readCommits returns the last commit of each key in a partition of the offsets topic, and the log end offset. Unlike
// a consumer, a group's coordinator reads on past an open transaction.
func (r *kafkaReader) readCommits(ctx context.Context, p *partition) (map[commitKey]commit, int64, error) {
	if err := p.finishSwaps(ctx); err != nil {
		return nil, 0, err
	}
	var txns transactions
	end, err := r.survey(ctx, p.segments, &txns)
	if err != nil {
		return nil, 0, err
	}
	if err := p.checkOrphans(r.to, 0); err != nil {
		return nil, 0, err
	}
	stillOpen := txns.open
	txns.rewind()
	commits := map[commitKey]commit{}
	err = r.eachBatch(ctx, p, func(b *kafkaBatch) error {
		aborted, err := txns.follow(b, &r.unpacker)
		if err != nil || aborted || b.is(kafkaControl) {
			return err
		}
		if txn, open := stillOpen[b.producer]; open && b.is(kafkaTransactional) && b.first >= txn.firstOffset {
			r.to.skip(skipOpenCommit, b.count)
			return nil
		}
		return b.each(&r.unpacker, func(record *kafkaRecord) error {
			switch key, isCommit, err := decodeCommitKey(record.key); {
			case err != nil:
				return b.at.wrap(err)
			case !isCommit:
			case record.value == nil:
				delete(commits, key)
			default:
				commits[key] = decodeCommit(record.value)
			}
			return nil
		})
	})
	return commits, end, err
}

// importCommits comes after all messages. A partition that cannot be read costs its groups' cursors, and no more.
func (r *kafkaReader) importCommits(ctx context.Context, p *partition, savedEnd int64) error {
	commits, end, err := r.readCommits(ctx, p)
	if isAboutContent(err) {
		r.to.skip(skipUnreadCommits, 1)
		r.to.warnf("the groups that commit to %s get no cursors: %v", p.dir, err)
		return nil
	}
	if err != nil {
		return err
	}
	if end < savedEnd {
		r.to.warnf("%s: the commits at offsets %d to %d are missing, so some cursors may be old or absent",
			p.dir, end, savedEnd-1)
	}
	inOrder := func(a, b commitKey) int {
		return cmp.Or(compareQueues(a.queue, b.queue), cmp.Compare(a.group, b.group))
	}
	for _, key := range slices.SortedFunc(maps.Keys(commits), inOrder) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.importCommit(ctx, key, commits[key]); err != nil {
			return fmt.Errorf("the cursor of group %q on %s: %w", key.group, key.queue, err)
		}
	}
	return nil
}

// importCommit goes by the store's end of the queue, since the partition may have come from another broker.
func (r *kafkaReader) importCommit(ctx context.Context, key commitKey, c commit) error {
	switch {
	case c.unreadable:
		r.to.skip(skipUnreadCommit, 1)
		return nil
	case c.offset < 0 || limits.Name("topic", key.queue.topic) != nil || limits.Name("group", key.group) != nil:
		r.to.skip(skipBadCursor, 1)
		return nil
	}
	info, err := r.to.stored(ctx, key.queue)
	if err != nil {
		return err
	}
	end := info.Next
	if state := r.to.queues[key.queue]; state != nil {
		end = max(end, state.next)
	} else if end == 0 {
		r.to.skip(skipCursorElsewhere, 1)
		return nil
	}
	if c.hasMetadata {
		r.to.skip(skipCommitMetadata, 1)
	}
	return r.to.cursorUpTo(ctx, key.queue, key.group, braid.Offset(c.offset), end)
}

func compareQueues(a, b queueID) int {
	return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.queue, b.queue))
}
