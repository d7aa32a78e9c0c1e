package chat

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
)

// A Kind is one of the calls of the mix.
type Kind struct {
	Name    string
	percent int
	writes  bool
	run     func(*client, *call) error
}

// Kinds is the mix. The first is a send, and the only one whose conversation follows from the arrivals.
var Kinds = [...]Kind{
	{"send", 30, true, (*client).send},
	{"newest page", 35, false, (*client).newestPage},
	{"older page", 8, false, (*client).olderPage},
	{"cursor commit", 15, true, (*client).markRead},
	{"inbox", 7, false, (*client).inbox},
	{"lookup", 3, false, (*client).lookup},
	{"seek", 1, false, (*client).seek},
	{"edit or delete", 1, true, (*client).editOrDelete},
}

const (
	// One reader in dormantOneIn opens any conversation, and the others one that has been active lately.
	dormantOneIn = 5
	// One send in retryOneIn repeats its conversation's last message, as a client does that has had no answer.
	retryOneIn = 100
)

// A call is one request of a user.
type call struct {
	arrival
	kind   int    // in Kinds
	choice uint32 // a random number, for what the call has to choose once it knows the conversation's state
	due    time.Time
}

// nextCall draws a call from the mix.
func (w *world) nextCall() call {
	c := call{choice: w.random.Uint32()}
	for n := w.random.IntN(100); n >= Kinds[c.kind].percent; c.kind++ {
		n -= Kinds[c.kind].percent
	}
	if c.kind == 0 {
		c.arrival = w.arrive()
		return c
	}
	from := w.recent
	if w.random.IntN(dormantOneIn) == 0 {
		from = w.used
	}
	c.arrival = arrival{from[w.random.IntN(len(from))], w.arrivals.nextBurst}
	return c
}

// A client makes one call at a time, and checks its answer.
type client struct {
	*world
	store Store

	in       conversation // of the call
	answered time.Time    // when the store had answered it, before the check
	page     Page
	buf      []byte
}

// do makes a call, and returns how long after it was due the store had answered.
func (c *client) do(call *call) (time.Duration, error) {
	kind := &Kinds[call.kind]
	s := c.stripeOf(call.rank)
	if kind.writes {
		s.Lock()
		defer s.Unlock()
	} else {
		s.RLock()
		defer s.RUnlock()
	}
	c.in = c.conversation(call.rank)
	if err := kind.run(c, call); err != nil {
		return 0, fmt.Errorf("%s in %s: %w", kind.Name, c.in.name, err)
	}
	return c.answered.Sub(call.due), nil
}

func (c *client) send(call *call) error {
	offset := c.next(call.rank)
	_, changed := c.changeOf(call.rank, offset-1)
	retry := call.choice%retryOneIn == 0 && offset > 0 && !changed
	if retry {
		offset--
	}
	var m Message
	m, c.buf = c.message(c.buf[:0], &c.in, offset, offset, call.unixNanos)
	got, duplicate, err := c.store.Send(m)
	c.answered = time.Now()
	if err != nil {
		return err
	}
	if got != offset || duplicate != retry {
		return harness.Wrongf("offset %d and duplicate %v, want %d and %v", got, duplicate, offset, retry)
	}
	if !retry {
		c.countAppend(call.rank)
	}
	return nil
}

func (c *client) countAppend(r rank) {
	c.rooms[r].next.Add(1)
	c.appended.Add(1)
}

// editOrDelete changes one of the newest page's messages, or sends one if that has been changed already.
func (c *client) editOrDelete(call *call) error {
	next := c.next(call.rank)
	offset := next - 1 - Offset(call.choice>>1)%PageLength%max(next, 1)
	if _, changed := c.changeOf(call.rank, offset); changed || next == 0 {
		return c.send(call)
	}
	if call.choice&1 == 0 {
		c.setChange(call.rank, change{deleted: true, first: offset, last: offset})
		c.rooms[call.rank].deleted.Add(1)
		c.deleted.Add(1)
		err := c.store.Delete(c.in.name, offset)
		c.answered = time.Now()
		return err
	}
	c.setChange(call.rank, change{first: offset, last: next})
	var m Message
	m, c.buf = c.message(c.buf[:0], &c.in, next, offset, call.unixNanos)
	got, err := c.store.Edit(m)
	c.answered = time.Now()
	if err != nil {
		return err
	}
	if got != next {
		return harness.Wrongf("offset %d, want %d", got, next)
	}
	c.countAppend(call.rank)
	return nil
}

func (c *client) markRead(call *call) error {
	which := call.choice % members
	room := &c.rooms[call.rank]
	next := room.next.Load()
	room.cursorOffered[which].Store(next + 1)
	err := c.store.MarkRead(Cursor{c.in.users[which], c.in.name, Offset(next)})
	c.answered = time.Now()
	room.cursorStored[which].Store(next + 1)
	return err
}

func (c *client) newestPage(*call) error { return c.readPage(End) }

func (c *client) olderPage(call *call) error {
	return c.readPage(1 + Offset(call.choice)%max(c.next(call.rank), 1))
}

func (c *client) readPage(before Offset) error {
	page, err := c.store.Page(c.in.name, before, &c.page)
	c.answered = time.Now()
	if err != nil {
		return err
	}
	checked := 0
	for offset := min(before, c.next(c.in.rank)) - 1; offset >= 0 && checked < PageLength; offset-- {
		change, _ := c.changeOf(c.in.rank, offset)
		if change.deleted {
			continue
		}
		checked++
		if checked > len(page) {
			return harness.Wrongf("the page before %d lacks offset %d", before, offset)
		}
		c.buf, err = c.check(c.buf, &page[len(page)-checked], &c.in, offset, change.first)
		if err != nil {
			return err
		}
	}
	if checked != len(page) {
		return harness.Wrongf("the page before %d has %d messages, want %d", before, len(page), checked)
	}
	return nil
}

func (c *client) lookup(call *call) error {
	next := c.next(call.rank)
	change, _ := c.changeOf(call.rank, Offset(call.choice)%max(next, 1))
	c.buf = c.appendKey(c.buf[:0], call.rank, change.first)
	got, found, err := c.store.Lookup(c.in.name, c.buf)
	c.answered = time.Now()
	if err != nil {
		return err
	}
	if want := next > 0 && !change.deleted; found != want {
		return harness.Wrongf("the key of offset %d is found: %v, want %v", change.first, found, want)
	}
	if found {
		c.buf, err = c.check(c.buf, &got, &c.in, change.last, change.first)
	}
	return err
}

func (c *client) seek(call *call) error {
	room := &c.rooms[call.rank]
	got, found, err := c.store.Seek(c.in.name, room.sampleTime)
	c.answered = time.Now()
	if err != nil {
		return err
	}
	want := Offset(room.sample)
	right := found && got == want
	if change, _ := c.changeOf(call.rank, want); change.deleted || c.next(call.rank) == 0 {
		right = !found || got > want
	}
	if !right {
		return harness.Wrongf("the time of offset %d gives offset %d, found: %v", want, got, found)
	}
	return nil
}

// inbox holds no lock on most of its conversations, so it takes each count that was right at some point in the call.
func (c *client) inbox(call *call) error {
	which := int(call.choice % members)
	all := c.memberships(c.member(call.rank, which))
	var before [len(all)]struct{ next, cursor int32 }
	for i, m := range all {
		before[i].next = c.rooms[m.rank].next.Load()
		before[i].cursor = c.rooms[m.rank].cursorStored[m.which].Load() - 1
	}
	got := make(map[string]int64, len(all))
	err := c.store.Inbox(c.in.users[which], func(conversation string, unread int64) { got[conversation] = unread })
	c.answered = time.Now()
	if err != nil {
		return err
	}
	for i, m := range all {
		room := &c.rooms[m.rank]
		name := c.name(m.rank)
		unread, listed := got[name]
		delete(got, name)
		cursor := room.cursorOffered[m.which].Load() - 1
		if !listed && before[i].cursor < 0 {
			continue
		}
		least := int64(before[i].next - room.deleted.Load() - cursor)
		most := int64(room.next.Load() + 1 - max(before[i].cursor, 0))
		if !listed || cursor < 0 || unread < least || unread > most {
			return harness.Wrongf("%s is listed: %v, with %d unread; want %d to %d", name, listed, unread, least, most)
		}
	}
	if len(got) > 0 {
		return harness.Wrongf("the inbox has others' conversations: %v", slices.Sorted(maps.Keys(got)))
	}
	return nil
}
