package deadletter

import (
	"slices"
	"strconv"

	"github.com/braidlog/braid/commitlog"
)

// The headers that a dead letter gains, in their order. Releases that wrote format 1 added only the last five.
const (
	destinationHeader = "dead-letter.destination"
	queueHeader       = "dead-letter.queue"
	groupHeader       = "dead-letter.group"
	topicHeader       = "dead-letter.topic"
	offsetHeader      = "dead-letter.offset"
	attemptsHeader    = "dead-letter.attempts"
	errorHeader       = "dead-letter.error"
)

// TopicSuffix follows a group's name in that of its default dead-letter topic.
const TopicSuffix = ".dead-letters"

// An Origin is a message that a dead letter is a copy of.
type Origin struct {
	Queue  commitlog.QueueName
	Offset commitlog.Offset
}

// A Failure says why a group gives up on a message, and where it puts the dead letter.
type Failure struct {
	Group       string
	Destination string // the group's dead-letter topic
	Attempts    int
	Cause       string
}

// New returns the dead letter of a message, which shares the message's bytes. If the message has too many
// headers to gain more, its last ones are left out.
func New(m commitlog.Record, f Failure) commitlog.Record {
	topic, queue := m.Queue.Split()
	gained := []commitlog.Header{
		{Key: destinationHeader, Value: []byte(f.Destination)},
		{Key: queueHeader, Value: []byte(queue)},
		{Key: groupHeader, Value: []byte(f.Group)},
		{Key: topicHeader, Value: []byte(topic)},
		{Key: offsetHeader, Value: strconv.AppendInt(nil, int64(m.Offset), 10)},
		{Key: attemptsHeader, Value: strconv.AppendInt(nil, int64(f.Attempts), 10)},
		{Key: errorHeader, Value: []byte(f.Cause)},
	}
	kept := min(len(m.Headers), commitlog.MaxListItems-len(gained))
	m.Headers = slices.Concat(m.Headers[:kept], gained)
	m.Queue = commitlog.JoinName(f.Destination, queue)
	m.OwnTime = true
	m.Envelope = nil
	return m
}

// A link is one copying of a message by a group, as one set of headers describes it.
type link struct {
	Origin
	group string
}

// chain returns the copyings that have brought a record to its queue, the last one first.
//
// A program that forwards a dead letter, or sends it back, often keeps its headers. So a set of headers counts
// only if the message that carries it lies where the group put it. The chain ends at the first set that fails
// this test: that message was appended by a program, and is a message in its own right.
func chain(r *commitlog.Record) (links []link) {
	if r.Kind != commitlog.KindMessage {
		return nil
	}
	storedIn := r.Queue
	for i := len(r.Headers) - 1; i > 0; i-- {
		if r.Headers[i].Key != offsetHeader {
			continue
		}
		l, ok := readLink(r.Headers[:i+1], storedIn)
		if !ok {
			break
		}
		links = append(links, l)
		storedIn = l.Queue
	}
	return links
}

// readLink parses the set of headers whose offset is the last of headers. It reports false if the set is
// malformed, or does not describe a dead letter that was stored in the given queue.
func readLink(headers []commitlog.Header, storedIn commitlog.QueueName) (link, bool) {
	pop := func(key string) (value string, found bool) {
		last := len(headers) - 1
		if last < 0 || headers[last].Key != key {
			return "", false
		}
		value = string(headers[last].Value)
		headers = headers[:last]
		return value, true
	}
	offsetText, _ := pop(offsetHeader)
	topic, hasTopic := pop(topicHeader)
	group, _ := pop(groupHeader)
	queue, hasQueue := pop(queueHeader)
	destination, _ := pop(destinationHeader)

	offset, err := strconv.ParseUint(offsetText, 10, 63)
	if err != nil {
		return link{}, false
	}
	storedTopic, storedQueue := storedIn.Split()
	if !hasTopic || topic == storedTopic {
		return link{}, false
	}
	if hasQueue && (destination != storedTopic || queue != storedQueue) {
		return link{}, false
	}
	origin := Origin{Queue: commitlog.JoinName(topic, storedQueue), Offset: commitlog.Offset(offset)}
	return link{Origin: origin, group: group}, true
}

// Is reports whether a record is a dead letter.
func Is(r *commitlog.Record) bool { return chain(r) != nil }

// Origins returns the messages that a record is a dead letter of, directly or through other dead letters. It
// returns nil if the record is no dead letter.
func Origins(r *commitlog.Record) (origins []Origin) {
	for _, l := range chain(r) {
		origins = append(origins, l.Origin)
	}
	return origins
}

// Cycles reports whether a record is another group's dead letter of one of a group's own. If the group copied it
// again, the two would pass it back and forth for ever.
func Cycles(r *commitlog.Record, group string) bool {
	return slices.IndexFunc(chain(r), func(l link) bool { return l.group == group }) > 0
}
