package aged

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

// A census lists what a call may pick from. It is taken before the call's turns.
type census struct {
	rooms       []int    // that are past their active days, and not deleted
	accounts    []int    // likewise
	expired     []*queue // of notices, which retention has emptied
	listed      map[string][]*queue
	lobbyGroups []string
	values      []braid.Offset // of the compacted queue, in the order of their keys
	roomsByName map[string]*queue
}

func (s *store) takeCensus() {
	c := census{listed: map[string][]*queue{}, lobbyGroups: s.Lobby.groups(), roomsByName: map[string]*queue{}}
	for unit := range s.bornBefore(days - activeDays) {
		if !s.Rooms[unit].Deleted {
			c.rooms = append(c.rooms, unit)
		}
		if !s.Accounts[unit].Deleted {
			c.accounts = append(c.accounts, unit)
		}
		if q := s.Notices[unit]; !q.Deleted && len(q.Live) == 0 {
			c.expired = append(c.expired, q)
		}
	}
	for _, q := range slices.Concat(s.Rooms, s.Notices, s.Calls, []*queue{s.Lobby, s.Journal}) {
		if !q.Deleted {
			c.listed[q.Topic] = append(c.listed[q.Topic], q)
		}
	}
	for _, queues := range c.listed {
		slices.SortFunc(queues, func(a, b *queue) int { return strings.Compare(a.Name, b.Name) })
	}
	for _, q := range c.listed[chatTopic] {
		c.roomsByName[q.Name] = q
	}
	for _, offset := range s.Versions {
		if s.Presence.isLive(offset) && !s.Presence.Entries[offset].Tombstone {
			c.values = append(c.values, offset)
		}
	}
	slices.SortFunc(c.values, func(a, b braid.Offset) int {
		return cmp.Compare(harness.Scramble(s.Presence.Entries[a].Key), harness.Scramble(s.Presence.Entries[b].Key))
	})
	s.census = c
}

// groups returns the names of the queue's cursors, in order.
func (q *queue) groups() []string { return slices.Sorted(maps.Keys(q.Cursors)) }

// pick returns any of some items, all being as likely. So a call reaches ten times as much in the larger store.
func pick[T any](s *store, items []T) T { return items[s.random.IntN(len(items))] }

// take is pick for a call that uses up what it picks.
func take[T any](s *store, items *[]T) T {
	i := s.random.IntN(len(*items))
	item := (*items)[i]
	*items = slices.Delete(*items, i, i+1)
	return item
}

func first[T any](items []T, n int) []T { return items[:min(n, len(items))] }
func last[T any](items []T, n int) []T  { return items[max(len(items)-n, 0):] }

// A place is a kind of queue in which a call is made.
type place struct {
	name string
	pick func(*store) *queue
}

// A room is the same size in both stores. The lobby, the compacted queue and the journal are ten times as long in the
// larger.
var (
	aRoom     = place{"a room", func(s *store) *queue { return s.Rooms[pick(s, s.census.rooms)] }}
	anExpired = place{"an expired queue", func(s *store) *queue { return pick(s, s.census.expired) }}
	lobby     = place{"the lobby", func(s *store) *queue { return s.Lobby }}
	compacted = place{"the compacted queue", func(s *store) *queue { return s.Presence }}
	journal   = place{"the journal", func(s *store) *queue { return s.Journal }}
)

// pickMessage returns a live message that is the last version of its key.
func (s *store) pickMessage(p place) (*queue, braid.Offset) {
	for {
		q := p.pick(s)
		if len(q.Live) == 0 {
			continue
		}
		offset := pick(s, q.Live)
		if e := q.Entries[offset]; !e.Superseded && !e.Tombstone {
			return q, offset
		}
	}
}

// pickMember returns a room and one of its members that has a cursor there.
func (s *store) pickMember() (room, account int) {
	for {
		room = pick(s, s.census.rooms)
		account = room + s.random.IntN(members)
		if _, found := s.Rooms[room].Cursors[accountName(account)]; found {
			return room, account
		}
	}
}

func (s *store) pickCursor() (_ *queue, group string) {
	room, account := s.pickMember()
	return s.Rooms[room], accountName(account)
}
