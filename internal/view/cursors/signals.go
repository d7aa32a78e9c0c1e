package cursors

import (
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// TombstoneRetention is how long the tombstone of a deleted cursor stays, so that its group's inbox can report it.
const TombstoneRetention = 30 * 24 * time.Hour

// An inbox needs two facts that cleaning would take with the records that show them. Each is kept as the next offset of
// a queue that has only stubs, of which the cleaner keeps the last. Those queues are named by hashes, so that an
// erasure need not reach them.
const (
	// ForgottenLeaves has a next offset past the position of each tombstone that has been killed for its age.
	ForgottenLeaves = commitlog.InternalPrefix + "leaves\x00"

	scheduleChanges = commitlog.InternalPrefix + "schedules\x00"
)

// ErasedLeaves returns the queue whose next offset lies past the position of each tombstone that an erasure has killed,
// among those of one group in one topic.
func ErasedLeaves(hash view.Hash, group, topic string) commitlog.QueueName {
	return named(ForgottenLeaves, hash.OfString(group+"\x00"+topic))
}

// ScheduleChanges returns the queue that gets a stub whenever the schedule of a queue with a cursor changes.
func ScheduleChanges(hash view.Hash, queue commitlog.QueueName) commitlog.QueueName {
	return named(scheduleChanges, hash.OfString(string(queue)))
}

// Rescheduled returns the hash of the queue whose schedule has changed, if a record says so.
func Rescheduled(r *commitlog.Record) (queueHash uint64, ok bool) {
	digits, ok := strings.CutPrefix(string(r.Queue), string(scheduleChanges))
	if !ok {
		return 0, false
	}
	queueHash, err := strconv.ParseUint(digits, 16, 64)
	return queueHash, err == nil
}

func named(prefix commitlog.QueueName, hash uint64) commitlog.QueueName {
	var number [8]byte
	binary.BigEndian.PutUint64(number[:], hash)
	return prefix + commitlog.QueueName(hex.AppendEncode(make([]byte, 0, 2*len(number)), number[:]))
}
