package aged

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/machine"
)

// roundMethod stands in place of a method for the one thing that is timed and that no application calls.
const roundMethod = "round"

// lifeCycleCalls come before the writes, so that they meet the stores as the history has left them.
func lifeCycleCalls() []call {
	return []call{
		{method: roundMethod, detail: "nothing due", do: idleRound, prepare: (*store).round},
		{method: "Store.Usage", do: usage, grows: "It goes through every queue's index"},
		{method: "Open", perTurn: 1, do: func(s *store) error { return errors.Join(s.close(), s.time(s.open)) }},
		{method: "Open", detail: "read-only", do: openReadOnly},
		{method: "Store.Close", detail: "after one append", perTurn: 1, do: func(s *store) error {
			err := s.untimed(func() error { return postAnywhere(s) })
			return errors.Join(err, s.time(s.close), s.open())
		}},
		{method: roundMethod, detail: "nothing due, after one append", perTurn: 1, do: func(s *store) error {
			err := s.untimed(func() error { return postAnywhere(s) })
			return errors.Join(err, idleRound(s))
		}},
	}
}

// maintenanceCalls rewrite, copy or read much of a store.
func maintenanceCalls() []call {
	const wholeLog = "It reads the whole log"
	eraseBacklog := func(s *store) error { return s.db.Erase(ctx) }
	calls := []call{
		{method: "Verify", do: verify, grows: wholeLog},
		{method: "Backup", do: backUp, grows: "It copies the store"},
		{method: "Restore", do: restore, grows: "It copies the store"},
		{method: "Store.Compact", do: compactCopy, grows: "It reclaims, sorts and merges the whole store"},
		{method: "Store.Erase", detail: "one new message", do: eraseNew, prepare: eraseBacklog},
		{
			method: "Store.Erase", detail: "one old message", do: eraseOld, prepare: eraseBacklog,
			grows: "It rewrites the files that held the message, which grow up to `segment.bytes`",
		},
		{method: "Store.Rebuild", grows: wholeLog, do: func(s *store) error {
			return s.time(func() error { return s.db.Rebuild(ctx) })
		}},
		{method: "Repair", do: repair, grows: wholeLog},
	}
	for i := range calls {
		calls[i].perTurn = 1
	}
	return calls
}

// idleRound times a round of the cleaner, and checks that it has had nothing to write.
func idleRound(s *store) error {
	before, err := s.db.Stats(ctx)
	if err = errors.Join(err, s.time(s.round)); err != nil {
		return err
	}
	after, err := s.db.Stats(ctx)
	return errors.Join(err, expect("the log's end after a round with nothing due", after.Written, before.Written))
}

func usage(s *store) error {
	got, err := timed(s, func() ([]braid.Usage, error) { return s.db.Usage(ctx) })
	if err != nil {
		return err
	}
	want := 0
	for _, q := range s.census.listed[chatTopic] {
		want += len(q.Live)
	}
	found := slices.ContainsFunc(got, func(u braid.Usage) bool {
		return u.Topic == chatTopic && u.Messages == int64(want)
	})
	return expect("whether the usage has the chat's count of messages", found, true)
}

func openReadOnly(s *store) error {
	db, err := timed(s, func() (*braid.Store, error) { return braid.Open(s.dir, braid.Options{ReadOnly: true}) })
	if err != nil {
		return err
	}
	return s.checkAndClose(db)
}

// checkAndClose checks a room in another handle of the store, or in a copy.
func (s *store) checkAndClose(db *braid.Store) error {
	q := aRoom.pick(s)
	info, err := db.Queue(q.Topic, q.Name).Info(ctx)
	return errors.Join(err, q.checkInfo(info), db.Close())
}

func verify(s *store) error {
	got, err := timed(s, func() (braid.VerifyReport, error) { return braid.Verify(ctx, s.dir, braid.Options{}) })
	return errors.Join(err, expect("whether Verify has seen the lobby", got.Messages >= int64(len(s.Lobby.Live)), true))
}

func backUp(s *store) error {
	return s.copyWith(func(dest string) (braid.CopyReport, error) {
		return braid.Backup(ctx, s.dir, dest, braid.Options{})
	})
}

func restore(s *store) error {
	return s.copyWith(func(dest string) (braid.CopyReport, error) {
		return braid.Restore(ctx, s.dir, dest, time.Time{}, braid.Options{})
	})
}

func (s *store) copyWith(makeCopy func(dest string) (braid.CopyReport, error)) error {
	dest := s.dir + "-copy"
	if _, err := timed(s, func() (braid.CopyReport, error) { return makeCopy(dest) }); err != nil {
		return err
	}
	db, err := braid.Open(dest, braid.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	return errors.Join(s.checkAndClose(db), os.RemoveAll(dest))
}

// compactCopy compacts a copy of the store, so that each turn has as much to do and no later call gains by it.
func compactCopy(s *store) error {
	twin := &store{dir: s.dir + "-copy", clock: s.clock}
	if err := errors.Join(s.close(), os.CopyFS(twin.dir, os.DirFS(s.dir)), s.open()); err != nil {
		return err
	}
	if err := errors.Join(machine.FlushFileSystem(twin.dir), twin.open()); err != nil {
		return err
	}
	err := s.time(func() error { return twin.db.Compact(ctx, "") })
	return errors.Join(err, s.checkAndClose(twin.db), os.RemoveAll(twin.dir))
}

func eraseNew(s *store) error {
	q := aRoom.pick(s)
	if err := s.untimed(func() error { return s.send(q, s.newEntry(nobody)) }); err != nil {
		return err
	}
	return s.erase(q, q.next()-1)
}

func eraseOld(s *store) error { return s.erase(s.pickMessage(aRoom)) }

// erase deletes a message, and times the erasure that follows.
func (s *store) erase(q *queue, offset braid.Offset) error {
	err := s.untimed(func() error { return s.deleteAt(q, offset) })
	if err = errors.Join(err, s.time(func() error { return s.db.Erase(ctx) })); err != nil {
		return err
	}
	stats, err := s.db.Stats(ctx)
	return errors.Join(err, expect("whether an erasure is unfinished", stats.Erasing, false))
}

func repair(s *store) error {
	if err := s.close(); err != nil {
		return err
	}
	got, err := timed(s, func() (braid.RepairReport, error) { return braid.Repair(ctx, s.dir, braid.Options{}) })
	return errors.Join(err, expect("the count of damaged places", len(got.Damage), 0), s.open())
}
