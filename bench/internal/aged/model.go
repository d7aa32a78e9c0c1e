package aged

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

// The topics of the history.
const (
	chatTopic      = "chat"      // rooms, the lobby and the hall
	callsTopic     = "calls"     // queues that last for a day
	noticesTopic   = "notices"   // with retention: a queue for each account, and the journal
	ordersTopic    = "orders"    // what transactions write
	presenceTopic  = "presence"  // compacted
	remindersTopic = "reminders" // what is scheduled
)

const (
	// members is how many accounts a room has. Room n has those from n on.
	members = 4
	// nobody is the sender of a message that has no lookup key.
	nobody = -1
	// inLobby stands in place of a room's number.
	inLobby = -1
	// pushGroup is a consumer group that has handled all notices.
	pushGroup = "push"
	// mentionTag is the tag of one message in mentionEvery.
	mentionTag, mentionEvery = "mention", 5
)

// A model is what a store should hold. Its fields are exported for encoding/gob.
type model struct {
	Seed     uint64
	Units    int
	Start    time.Time // of the first day
	Now      time.Time // on the store's clock, when the history ended
	Appended int       // messages, whether or not they are still alive
	Serial   uint64    // the last number that has been given to a key or a name

	Rooms, Notices, Calls []*queue
	Accounts              []account
	// Each of these queues grows with the store.
	Lobby, Hall, Presence, Journal *queue

	Versions     map[uint64]braid.Offset // the last of each key in Presence
	Tokens       []braid.Token           // from the start of each day
	Transactions []transaction           // the open ones, in the order of their deadlines
	Expiring     []messageRef            // of the history, and yet to expire
	Orders       int64                   // the messages that transactions have committed
	Writer       footprint               // on the last day
}

type account struct {
	Sent      []messageRef // in the order of their appends
	Reminders []braid.ID   // that are still scheduled, in the order of their times
	Deleted   bool
}

type messageRef struct {
	Room   int // or inLobby
	Offset braid.Offset
}

type transaction struct {
	Name     string
	Deadline time.Time
}

type queue struct {
	Topic, Name string
	Entries     []entry        // by offset
	Live        []braid.Offset // ascending
	Cursors     map[string]braid.Offset
	Deleted     bool
}

// An entry is what a message is made from.
type entry struct {
	Key        uint64
	StoredAt   int64        // in Unix nanoseconds
	ExpiresAt  int64        // likewise, or zero
	Previous   braid.Offset // the version that this one supersedes, or braid.Start
	Sender     int32        // an account, or nobody
	Tombstone  bool
	Superseded bool
}

func (m *model) nextSerial() uint64 {
	m.Serial++
	return m.Serial
}

// newEntry returns the first version of a new key.
func (m *model) newEntry(sender int) entry {
	return entry{Key: m.nextSerial(), Previous: braid.Start, Sender: int32(sender)}
}

func (e entry) expiring(at time.Time) entry {
	e.ExpiresAt = at.UnixNano()
	return e
}

func (m *model) room(number int) *queue {
	if number == inLobby {
		return m.Lobby
	}
	return m.Rooms[number]
}

// roomsOf returns the rooms of which an account is a member, and the lobby.
func (m *model) roomsOf(account int) []*queue {
	return append(slices.Clone(m.Rooms[max(account-members+1, 0):min(account+1, len(m.Rooms))]), m.Lobby)
}

// liveSent returns an account's messages that are alive, last first.
func (m *model) liveSent(account int) (live []messageRef) {
	for _, ref := range slices.Backward(m.Accounts[account].Sent) {
		if m.room(ref.Room).isLive(ref.Offset) {
			live = append(live, ref)
		}
	}
	return live
}

func (q *queue) next() braid.Offset { return braid.Offset(len(q.Entries)) }

// newest returns the last live offset.
func (q *queue) newest() braid.Offset { return q.Live[len(q.Live)-1] }

// from returns the live offsets from one on.
func (q *queue) from(offset braid.Offset) []braid.Offset {
	i, _ := slices.BinarySearch(q.Live, offset)
	return q.Live[i:]
}

// since returns the live offsets of the messages that were stored at a time or later.
func (q *queue) since(t time.Time) []braid.Offset {
	i, _ := slices.BinarySearchFunc(q.Live, t, func(o braid.Offset, t time.Time) int { return q.timeOf(o).Compare(t) })
	return q.Live[i:]
}

func (q *queue) timeOf(offset braid.Offset) time.Time {
	return time.Unix(0, q.Entries[offset].StoredAt)
}

func (q *queue) isLive(offset braid.Offset) bool {
	_, found := slices.BinarySearch(q.Live, offset)
	return found
}

// versions returns the live ones among a message and those that it supersedes, last first.
func (q *queue) versions(offset braid.Offset) (live []braid.Offset) {
	for ; offset != braid.Start; offset = q.Entries[offset].Previous {
		if q.isLive(offset) {
			live = append(live, offset)
		}
	}
	return live
}

func (q *queue) add(e entry) {
	if e.Previous != braid.Start {
		q.Entries[e.Previous].Superseded = true
	}
	q.Live = append(q.Live, q.next())
	q.Entries = append(q.Entries, e)
}

func (q *queue) kill(offsets ...braid.Offset) {
	for _, offset := range offsets {
		if i, found := slices.BinarySearch(q.Live, offset); found {
			q.Live = slices.Delete(q.Live, i, i+1)
		}
	}
}

func (q *queue) drop() {
	q.Live = nil
	q.Cursors = nil
	q.Deleted = true
}

func (q *queue) setCursor(group string, offset braid.Offset) {
	if q.Cursors == nil {
		q.Cursors = map[string]braid.Offset{}
	}
	q.Cursors[group] = offset
}

func keyOf(number uint64) []byte { return fmt.Appendf(nil, "%016x", harness.Scramble(number)) }

// accountName is also the lookup key of the account's messages, the group of its cursors and the name of its queues.
func accountName(account int) string { return fmt.Sprintf("u%016x", harness.Scramble(uint64(account))) }

var words = strings.Fields(`the a to is it you that and of in for on have with this not but be are can what if do so
	just was will about there know think meeting tomorrow lunch build release please thanks again later maybe works broken
	review change message morning weekend question answer server ticket coffee sorry great today`)

// message returns the message that an entry stands for. Its body has 6 to 21 words.
func (e entry) message(offset braid.Offset) braid.Message {
	m := braid.Message{Key: keyOf(e.Key), Tag: "text"}
	if offset%mentionEvery == 0 {
		m.Tag = mentionTag
	}
	if e.Sender != nobody {
		m.LookupKeys = [][]byte{[]byte(accountName(int(e.Sender)))}
	}
	if e.ExpiresAt != 0 {
		m.ExpiresAt = time.Unix(0, e.ExpiresAt)
	}
	if e.Tombstone {
		return m
	}
	hash := harness.Scramble(e.Key<<24 ^ uint64(offset))
	for range 6 + hash%16 {
		hash = harness.Scramble(hash + 1)
		m.Body = append(m.Body, words[hash%uint64(len(words))]...)
		m.Body = append(m.Body, ' ')
	}
	return m
}
