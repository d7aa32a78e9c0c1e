package aged

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

// A history is made of units, which are born at an even pace and all live alike. A unit is an account and a room, with
// their share of everything else. So ten times the units are ten times the messages, queues, cursors and dead things,
// while a room and an account stay the same size.
const (
	day  = 24 * time.Hour
	days = 90
	// messagesPerUnit is about how many messages a unit appends in its life.
	messagesPerUnit = 100

	// The application writes during a day's first hours, and the background catches up some time after. What expires
	// does so in another half of the day, so that the model need not know the exact time.
	busyTime, upkeepTime = 6 * time.Hour, 8 * time.Hour
	retention            = 7*day + day/2
	orderTimeout         = 2*day + day/2
	shortLife, longLife  = day + day/2, 365 * day // of messages that disappear
	orderLength          = 2

	// These are ages of a unit, in days.
	activeDays, accountDeletionAge, roomDeletionAge = 10, 20, 25
	// These are days of the history. The last erasure is two weeks before its end.
	restartEvery, eraseEvery, lateDeletionDay = 10, 25, days - 3

	callsPerUnit = 3
	// On the last day, a tenant's topic is made and deleted for every unitsPerTenant units.
	unitsPerTenant = 50
)

// These keys of the compacted queue get versions from every unit. The second is deleted on lateDeletionDay.
const (
	hotKey = 1<<40 + iota
	deletedKey
	firstAccountKey
)

// age takes a new store through the history, closes it, and returns its model.
func age(dir string, units int, seed uint64) (_ *model, err error) {
	start := time.Now().Round(0).Add(-days * day)
	s := newStore(dir, &model{
		Seed: seed, Units: units, Start: start, Now: start, Serial: harness.Scramble(seed) >> 32,
		Accounts: make([]account, units+members), Versions: map[uint64]braid.Offset{},
		Lobby: &queue{Topic: chatTopic, Name: "lobby"}, Hall: &queue{Topic: chatTopic, Name: "hall"},
		Presence: &queue{Topic: presenceTopic, Name: "all"}, Journal: &queue{Topic: noticesTopic, Name: "~journal"},
	})
	s.stepped = true
	if err := s.open(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	err = errors.Join(
		s.db.Configure(ctx, presenceTopic, map[string]string{"cleanup.policy": "compact"}),
		s.db.Configure(ctx, noticesTopic, map[string]string{"retention.ms": fmt.Sprint(retention.Milliseconds())}))
	if err != nil {
		return nil, err
	}
	for today := range days {
		if err := s.liveDay(today); err != nil {
			return nil, fmt.Errorf("day %d: %w", today, err)
		}
	}
	s.Now = s.clock.now()
	s.Writer, err = s.closeAndMeasure()
	if err != nil {
		return nil, err
	}
	return s.model, s.while(s.audit)
}

// bornBefore returns how many units are born before a day.
func (m *model) bornBefore(today int) int { return max(today, 0) * m.Units / days }

func (m *model) morning(today int) time.Time { return m.Start.Add(time.Duration(today) * day) }

func (s *store) liveDay(today int) error {
	morning := s.morning(today)
	s.clock.skipTo(morning)
	if today%restartEvery == 0 {
		if err := s.reopen(); err != nil {
			return err
		}
	}
	token, err := s.db.Token(ctx)
	if err != nil {
		return err
	}
	s.Tokens = append(s.Tokens, token)
	oldest, unborn := s.bornBefore(today-roomDeletionAge), s.bornBefore(today+1)
	for age := range roomDeletionAge + 1 {
		for unit := s.bornBefore(today-age+1) - 1; unit >= s.bornBefore(today-age); unit-- {
			s.clock.skipTo(morning.Add(busyTime / time.Duration(unborn-oldest) * time.Duration(unborn-unit)))
			if err := s.liveUnit(unit, age, today); err != nil {
				return fmt.Errorf("unit %d: %w", unit, err)
			}
		}
	}
	if today == lateDeletionDay {
		if err := errors.Join(s.deleteQueue(s.Hall), s.deletePresence(deletedKey)); err != nil {
			return err
		}
	}
	if today == days-1 {
		for range s.Units / unitsPerTenant {
			if err := deleteTopic(s); err != nil {
				return err
			}
		}
	}
	s.clock.skipTo(morning.Add(upkeepTime))
	s.expire(s.clock.now())
	if (today+1)%eraseEvery == 0 {
		if err := s.db.Erase(ctx); err != nil {
			return fmt.Errorf("erase: %w", err)
		}
	}
	return s.keepUp()
}

// expire takes from the model what time alone ends.
func (m *model) expire(now time.Time) {
	for _, q := range append(slices.Clone(m.Notices), m.Journal) {
		q.Live = q.since(now.Add(-retention))
	}
	m.Expiring = slices.DeleteFunc(m.Expiring, func(ref messageRef) bool {
		q := m.room(ref.Room)
		expired := q.Entries[ref.Offset].ExpiresAt <= now.UnixNano()
		if expired {
			q.kill(ref.Offset)
		}
		return expired
	})
	m.Transactions = slices.DeleteFunc(m.Transactions, func(t transaction) bool { return t.Deadline.Before(now) })
}

// liveUnit does what a unit does at an age.
func (s *store) liveUnit(unit, age, today int) error {
	switch {
	case age < activeDays:
		s.addQueues(unit)
		return errors.Join(s.chat(unit, age, today), s.meet(unit, age, today), s.notify(unit, age),
			s.showPresence(unit, age, today), s.plan(unit, age))
	case age == accountDeletionAge && unit%10 == 3:
		return s.deleteAccount(unit)
	case age == accountDeletionAge && unit%10 == 7:
		return s.setPresence(firstAccountKey+uint64(unit), true)
	case age == roomDeletionAge && unit%3 == 0:
		return s.deleteQueue(s.Rooms[unit])
	}
	return nil
}

// addQueues gives the model the queues of all units up to one. The names of calls sort by age, and the others do not.
func (m *model) addQueues(unit int) {
	for n := len(m.Rooms); n <= unit; n++ {
		m.Rooms = append(m.Rooms, &queue{Topic: chatTopic, Name: fmt.Sprintf("r%016x", harness.Scramble(uint64(n)))})
		m.Notices = append(m.Notices, &queue{Topic: noticesTopic, Name: accountName(n)})
		for range callsPerUnit {
			m.Calls = append(m.Calls, &queue{Topic: callsTopic, Name: fmt.Sprintf("%010d", len(m.Calls))})
		}
	}
}

// chat has each member of a room say something and move its cursor. Most days also bring an edit, a deletion or a
// message that disappears.
func (s *store) chat(unit, age, today int) error {
	room := s.Rooms[unit]
	for member := unit; member < unit+members; member++ {
		if s.Accounts[member].Deleted {
			continue
		}
		if err := s.post(unit, s.newEntry(member)); err != nil {
			return err
		}
		if err := s.commitCursor(room, accountName(member), room.next()); err != nil {
			return err
		}
	}
	switch age {
	case 0:
		return s.postExpiring(unit, unit, today, longLife)
	case 6:
		return s.postExpiring(unit, unit, today, shortLife)
	case 1, 4, 7:
		return s.edit(unit, room.next()-2)
	case 3, 9:
		return s.deleteAt(room, room.Live[len(room.Live)-members-1])
	case 5:
		return s.deleteKey(room, room.Live[len(room.Live)-members-1]) // which is yesterday's edit
	}
	return nil
}

// meet has an account speak in the lobby, visit the hall, and make calls that end on the next day.
func (s *store) meet(unit, age, today int) error {
	err := errors.Join(s.post(inLobby, s.newEntry(unit)), s.commitCursor(s.Lobby, accountName(unit), s.Lobby.next()))
	if err != nil {
		return err
	}
	calls := s.Calls[callsPerUnit*unit:][:callsPerUnit]
	switch {
	case age == 0:
		for _, q := range calls {
			err = errors.Join(err, s.send(q, s.newEntry(nobody)), s.commitCursor(q, accountName(unit), 1))
		}
	case age == 1:
		for _, q := range calls {
			err = errors.Join(err, s.deleteQueue(q))
		}
	case age == 2 && today <= lateDeletionDay:
		err = errors.Join(s.send(s.Hall, s.newEntry(nobody)), s.commitCursor(s.Hall, accountName(unit), s.Hall.next()))
	case age == 4:
		err = s.edit(inLobby, s.Lobby.next()-1)
	case age == 6:
		err = s.deleteAt(s.Lobby, s.Lobby.next()-1)
	case age == 8:
		err = s.postExpiring(inLobby, unit, today, shortLife)
	}
	return err
}

// notify sends an account a notice, and on every other day one to the journal. The push group handles them.
func (s *store) notify(unit, age int) error {
	queues := []*queue{s.Notices[unit]}
	if age%2 == 0 {
		queues = append(queues, s.Journal)
	}
	for _, q := range queues {
		if err := errors.Join(s.send(q, s.newEntry(nobody)), s.commitCursor(q, pushGroup, q.next())); err != nil {
			return err
		}
	}
	return nil
}

// showPresence updates an account's key in the compacted queue, and one of the two hot keys.
func (s *store) showPresence(unit, age, today int) error {
	hot := uint64(hotKey)
	if age%2 == 1 && today <= lateDeletionDay {
		hot = deletedKey
	}
	return errors.Join(s.setPresence(firstAccountKey+uint64(unit), false), s.setPresence(hot, false))
}

// plan schedules four reminders, of which one is released and one cancelled. It also places an order, which is
// committed, aborted or left to time out.
func (s *store) plan(unit, age int) error {
	switch age {
	case 0:
		_, err := s.remind(unit, 3*day)
		return err
	case 1, 2, 3:
		return s.remindNextYear(unit)
	case 4:
		return s.cancelReminder(unit)
	case 5:
		t, err := s.prepare()
		switch {
		case err != nil:
			return err
		case unit%6 == 0:
			return s.abort(t)
		case unit%2 == 0:
			s.Transactions = append(s.Transactions, t)
			return nil
		}
		return s.commit(t)
	}
	return nil
}

// deleteAccount deletes an account's messages, cursors, presence, notices and reminders.
func (s *store) deleteAccount(account int) error {
	name := accountName(account)
	err := errors.Join(s.deleteSent(account), s.deletePresence(firstAccountKey+uint64(account)),
		s.deleteQueue(s.Notices[account]), s.db.Queue(remindersTopic, name).Delete(ctx))
	for _, q := range s.roomsOf(account) {
		err = errors.Join(err, s.deleteCursor(q, name))
	}
	s.Accounts[account].Reminders = nil
	s.Accounts[account].Deleted = true
	return err
}
