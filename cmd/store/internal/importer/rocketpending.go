package importer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/output"
)

// The names that a broker gives to its own topics and groups.
const (
	delayTopic       = "SCHEDULE_TOPIC_XXXX"
	timerTopic       = "rmq_sys_wheel_timer"
	halfTopic        = "RMQ_SYS_TRANS_HALF_TOPIC"
	halfEndsTopic    = "RMQ_SYS_TRANS_OP_HALF_TOPIC"
	uncommittedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
	halfCheckGroup   = "CID_RMQ_SYS_TRANS"

	revivePrefix = "rmq_sys_REVIVE_LOG_" // of the topic that says which messages POP consumers have been given
	retryPrefix  = "%RETRY%"
	lightPrefix  = "%LMQ%"
)

// An inventory follows the commit log, and finds what the broker had not finished and what else the store does not get.
type inventory struct {
	// waiting counts the delayed messages by their identities, until the log shows them delivered or cancelled.
	waiting map[string]int64
	delayed int64 // the records that have been added to waiting, or are copies or cancellations of those
	// halves has the offsets of the half messages whose transactions have not ended. The broker's own cursor has passed
	// those that it has ended, or has copied to ask about them again.
	halves      map[int64]bool
	halvesFrom  int64
	popGroups   map[string]bool
	lightQueues map[string]bool
}

func newInventory(cursors consumerOffsets, lightQueues []string) *inventory {
	v := &inventory{
		waiting: map[string]int64{}, halves: map[int64]bool{}, halvesFrom: cursors[halfTopic+"@"+halfCheckGroup][0],
		popGroups: map[string]bool{}, lightQueues: map[string]bool{},
	}
	for _, name := range lightQueues {
		v.lightQueues[name] = true
	}
	return v
}

// identity is what a delayed message has in common with its later copies.
func identity(record *rocketRecord) string {
	return cmp.Or(string(record.property("UNIQ_KEY")), strconv.FormatInt(record.bornTime, 10))
}

// addDelayed takes a record of the timer's topic or the delay topic.
func (v *inventory) addDelayed(record *rocketRecord) {
	v.delayed++
	id := identity(record)
	switch cancelled := record.property("TIMER_DEL_UNIQKEY"); {
	case bytes.HasPrefix(record.property("REAL_TOPIC"), []byte(revivePrefix)):
		v.addPopped(record)
	case cancelled != nil: // Some brokers put the topic and a plus sign before the key.
		delete(v.waiting, string(cancelled[bytes.LastIndexByte(cancelled, '+')+1:]))
	case record.property("TIMER_ROLL_TIMES") != nil: // The timer copies what lies beyond its wheel.
		v.waiting[id] = max(v.waiting[id], 1)
	default:
		v.waiting[id]++
	}
}

// add takes any other record.
func (v *inventory) add(record *rocketRecord) {
	switch topic := record.queue.topic; {
	case topic == halfTopic:
		if record.offset >= v.halvesFrom {
			v.halves[record.offset] = true
		}
		return
	case topic == halfEndsTopic:
		for text := range bytes.SplitSeq(record.body, []byte(",")) {
			if offset, err := strconv.ParseInt(string(text), 10, 64); err == nil {
				delete(v.halves, offset)
			}
		}
		return
	case strings.HasPrefix(topic, revivePrefix):
		v.addPopped(record)
		return
	}
	for name := range bytes.SplitSeq(record.property("INNER_MULTI_DISPATCH"), []byte(",")) {
		if bytes.HasPrefix(name, []byte(lightPrefix)) && !v.lightQueues[string(name)] {
			v.lightQueues[string(name)] = true
		}
	}
	if len(v.waiting) > 0 && record.property("REAL_TOPIC") != nil {
		id := identity(record)
		v.waiting[id]--
		if v.waiting[id] <= 0 {
			delete(v.waiting, id)
		}
	}
}

// addPopped takes a record by which a broker notes that it has given out messages, or had them acknowledged.
func (v *inventory) addPopped(record *rocketRecord) {
	var note struct{ C, Cid string } // the group, under the names of different releases
	if json.Unmarshal(record.body, &note) == nil {
		v.popGroups[cmp.Or(note.C, note.Cid)] = true
	}
}

// report comes after the last record.
func (v *inventory) report(to *sink) {
	var waiting int64
	for _, count := range v.waiting {
		waiting += count
	}
	to.skip(skipDelayed, v.delayed-waiting)
	to.skip(skipUndelivered, waiting)
	to.skip(skipLightQueue, int64(len(v.lightQueues)))
	if len(v.halves) > 0 {
		to.warnf("left out %s whose transaction is still open; import again once the broker has ended it",
			output.Counted(int64(len(v.halves)), "half message"))
	}
}

// reportPop names the groups that consume by POP. A broker moves their offsets as it gives out messages, and keeps
// the acknowledgements elsewhere.
func (v *inventory) reportPop(to *sink, root string, cursors consumerOffsets, topics rocketTopics) {
	path := filepath.Join(root, "config", "messageRequestMode.json")
	modes, err := readTable[struct {
		MessageRequestModeMap map[string]map[string]struct{ Mode string } // by topic and group
	}](to, path)
	if err != nil {
		to.warnf("it is not known which groups consume by POP: %v", err)
	}
	groups := map[string]bool{}
	for name := range cursors {
		topic, group, _ := strings.Cut(name, "@")
		retries := retryPrefix + group
		if v.popGroups[group] || modes.MessageRequestModeMap[topic][group].Mode == "POP" ||
			topics[retries+"_"+topic] || topics[retries+"+"+topic] {
			groups[group] = true
		}
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		to.warnf(`group %q consumes by POP, so its cursors may be past messages that it never acknowledged; `+
			`"store groups reset" moves them back`, group)
	}
}

// unreadPaths are the parts of a store directory that an import cannot read, and what they hold.
var unreadPaths = []struct{ path, holds string }{
	{"config/consumerOffsets", "consumer offsets that are kept in RocksDB"},
	{"config/rdb", "consumer offsets that are kept in RocksDB"},
	{"config/metadata", "consumer offsets that are kept in RocksDB"},
	{"kvStore", "the messages that POP consumers have not acknowledged, which are listed in RocksDB,"},
	{"config/tieredStoreMetadata.json", "messages that are only in tiered storage"},
}

func reportUnread(to *sink, root string) {
	for _, unread := range unreadPaths {
		path := filepath.Join(root, filepath.FromSlash(unread.path))
		if _, err := os.Stat(path); err == nil {
			to.skip(skipUnreadPath, 1)
			to.warnf("%s: %s are not imported", path, unread.holds)
		}
	}
}
