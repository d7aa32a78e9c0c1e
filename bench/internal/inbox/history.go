package inbox

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	// reader is the user whose calls are timed.
	reader = 0
	// members is how many users a conversation has. The other users are in about conversationsPerUser each.
	members, conversationsPerUser = 3, 15
	// One message in so many is followed by a member's report of having read it, or by the deletion of the one before.
	readEvery, deleteEvery = 10, 100
	// quietShare is the part of the history, at its end, in which only the others write.
	quietShare = 0.01
)

// A size is that of a history. The reader's part is given apart from the others'.
type size struct {
	own, others traffic
	changes     int // that the longer sync returns
}

// A traffic is so many messages in so many conversations.
type traffic struct{ messages, conversations int }

// sizeOf gives, for 5,000,000 messages, 100,000 conversations. The reader is in 500, which have a hundredth of the
// messages, and syncs 5,000 changes.
func sizeOf(messages int) size {
	own := traffic{max(messages/100, 500), max(messages/10_000, 2*pageLength)}
	return size{own, traffic{messages - own.messages, max(messages/50-own.conversations, growth)}, own.messages / 10}
}

// quieter returns the size at which the others have a tenth of the messages and of the conversations.
func (s size) quieter() size {
	s.others = traffic{s.others.messages / growth, s.others.conversations / growth}
	return s
}

// An event is one write of a history.
type event struct {
	kind         braid.ChangeKind
	conversation int
	user         int
	offset       int64  // of the message, or to which the cursor moves
	serial       uint64 // of a message, which gives its content
}

// A history is the writes that fill a store. The reader's conversations have the same in a history of any size of the
// others', so the stores all owe the reader the same answers.
type history struct {
	size
	seed uint64
	text *harness.Text
	// ownEvents are those in the reader's conversations. The longer sync starts before the one at syncFrom.
	ownEvents []event
	syncFrom  int
	// The calls have to give these answers.
	page, synced []item
}

func newHistory(s size, seed uint64, text *harness.Text) *history {
	h := &history{size: s, seed: seed, text: text}
	own := newSource(s.own, 0, seed, func(conversation, which int) int { return which * (conversation + 1) })
	h.ownEvents = own.appendJoins(nil)
	for range s.own.messages {
		h.ownEvents = own.appendMessage(h.ownEvents)
	}
	h.workOutPage()
	h.workOutSync()
	return h
}

// A loader takes a history's events in order.
type loader interface {
	apply(event) error
	// token returns the place that follows the events so far.
	token() (string, error)
}

// tokens are the places from which the reader syncs.
type tokens struct{ Behind, UpToDate string }

// replay gives a loader the history, in which the reader's events are spread evenly among the others'.
func (h *history) replay(l loader) (t tokens, err error) {
	users := max(h.others.conversations*members/conversationsPerUser, members)
	others := newSource(h.others, h.own.conversations, h.seed, func(conversation, which int) int {
		return 1 + int((harness.Scramble(uint64(conversation))>>1+uint64(which))%uint64(users))
	})
	events := others.appendJoins(nil)
	catchUp := func(share float64) error {
		for others.sent < int(share*float64(h.others.messages)) {
			events = others.appendMessage(events)
		}
		for _, e := range events {
			if err := l.apply(e); err != nil {
				return err
			}
		}
		events = events[:0]
		return nil
	}
	for i, e := range h.ownEvents {
		if err := catchUp((1 - quietShare) * float64(i) / float64(len(h.ownEvents))); err != nil {
			return t, err
		}
		if i == h.syncFrom {
			if t.Behind, err = l.token(); err != nil {
				return t, err
			}
		}
		if err := l.apply(e); err != nil {
			return t, err
		}
	}
	if t.UpToDate, err = l.token(); err != nil {
		return t, err
	}
	return t, catchUp(1)
}

// A source makes the events of some conversations. Their traffic follows Zipf's law.
type source struct {
	first  int // the number of the busiest conversation
	next   []int64
	sent   int
	random *rand.Rand
	member func(conversation, which int) (user int)
}

func newSource(t traffic, first int, seed uint64, member func(conversation, which int) int) *source {
	random := rand.New(rand.NewPCG(seed, uint64(first)))
	return &source{first: first, next: make([]int64, t.conversations), random: random, member: member}
}

func (s *source) appendJoins(events []event) []event {
	for conversation := s.first; conversation < s.first+len(s.next); conversation++ {
		for which := range members {
			user := s.member(conversation, which)
			events = append(events, event{kind: braid.ChangeJoined, conversation: conversation, user: user})
		}
	}
	return events
}

// appendMessage appends the next message, and what follows it. Each conversation has one before any has two.
func (s *source) appendMessage(events []event) []event {
	rank := s.sent
	if rank >= len(s.next) {
		rank = int(math.Pow(float64(len(s.next)+1), s.random.Float64())) - 1
	}
	e := event{kind: braid.ChangeMessage, conversation: s.first + rank, offset: s.next[rank]}
	e.user = s.member(e.conversation, s.random.IntN(members))
	e.serial = uint64(s.first)<<32 + uint64(s.sent)
	events = append(events, e)
	s.next[rank]++
	s.sent++
	if s.random.IntN(readEvery) == 0 {
		user := s.member(e.conversation, s.random.IntN(members))
		read := event{kind: braid.ChangeCursor, conversation: e.conversation, user: user, offset: e.offset + 1}
		events = append(events, read)
	}
	if s.random.IntN(deleteEvery) == 0 && e.offset > 0 {
		events = append(events, event{kind: braid.ChangeDeleted, conversation: e.conversation, offset: e.offset - 1})
	}
	return events
}

func conversationName(number int) string {
	return fmt.Sprintf("c%016x", harness.Scramble(uint64(number)))
}
func userName(number int) string { return fmt.Sprintf("u%016x", harness.Scramble(uint64(number))) }

var firstMessageTime = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// itemOf returns the change that an event is.
func (h *history) itemOf(e event) item {
	it := item{kind: e.kind, conversation: conversationName(e.conversation), offset: e.offset}
	if e.kind == braid.ChangeMessage {
		it.key = fmt.Appendf(nil, "%016x", harness.Scramble(e.serial))
		it.sender = userName(e.user)
		it.body = h.text.Line(harness.Scramble(e.serial))
		it.unixNanos = firstMessageTime.Add(time.Duration(uint32(e.serial)) * time.Second).UnixNano()
	}
	return it
}

// workOutPage finds the first page of the reader's inbox. No conversation's last message is ever deleted.
func (h *history) workOutPage() {
	var listed []int
	for _, e := range slices.Backward(h.ownEvents) {
		if e.kind == braid.ChangeMessage && len(listed) < pageLength && !slices.Contains(listed, e.conversation) {
			listed = append(listed, e.conversation)
			last := h.itemOf(e)
			last.unread = h.unreadIn(e.conversation)
			h.page = append(h.page, last)
		}
	}
}

func (h *history) unreadIn(conversation int) (unread int64) {
	var cursor int64
	for _, e := range h.ownEvents {
		switch {
		case e.conversation != conversation:
		case e.kind == braid.ChangeMessage:
			unread++
		case e.kind == braid.ChangeDeleted && e.offset >= cursor:
			unread--
		case e.kind == braid.ChangeCursor && e.user == reader:
			cursor = e.offset
			unread = 0
		}
	}
	return unread
}

// workOutSync finds the reader's last changes, and where they start. They lack the messages that have been deleted, and
// all moves of a cursor but the last.
func (h *history) workOutSync() {
	type message struct {
		conversation int
		offset       int64
	}
	deleted, moved := map[message]bool{}, map[int]bool{}
	for h.syncFrom = len(h.ownEvents); len(h.synced) < h.changes; {
		h.syncFrom--
		e := h.ownEvents[h.syncFrom]
		switch {
		case e.kind == braid.ChangeDeleted:
			deleted[message{e.conversation, e.offset}] = true
		case e.kind == braid.ChangeCursor && e.user == reader && !moved[e.conversation]:
			moved[e.conversation] = true
		case e.kind == braid.ChangeMessage && !deleted[message{e.conversation, e.offset}]:
		default:
			continue
		}
		h.synced = append(h.synced, h.itemOf(e))
	}
	slices.Reverse(h.synced)
}
