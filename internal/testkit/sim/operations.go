package sim

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view/settings"
)

// An operation is one call on the store, or a few. It returns the store's error, or a broken.
type operation struct {
	name   string
	run    func(*Sim) error
	weight int
}

var operations = []operation{
	{"append", func(s *Sim) error { return s.write(1) }, 70},
	{"batch", func(s *Sim) error { return s.write(2 + s.random.IntN(pick(s.random, 3, 12))) }, 30},
	{"configure", (*Sim).setSomething, 12},
	{"tick", (*Sim).tick, 25},
	{"query", (*Sim).query, 5},
	{"query from another process", (*Sim).queryBeside, 6},
	{"reopen", (*Sim).reopen, 3},
	{"reopen from the log alone", (*Sim).reopenFromLog, 2},

	{"write with options", func(s *Sim) error { return s.send(s.mixture()) }, 40},
	{"write with deletions", (*Sim).writeWithDeletions, 14},
	{"move a cursor", (*Sim).moveCursor, 22},
	{"mark as read", (*Sim).markRead, 5},
	{"deliver", simulatedOnly((*Sim).deliver), 8},
	{"cancel", (*Sim).cancel, 2},
	{"prepare", simulatedOnly((*Sim).prepare), 10},
	{"end a transaction", (*Sim).endTransaction, 8},
	{"time out", simulatedOnly((*Sim).timeOut), 3},
	{"skip offsets", (*Sim).skip, 2},
	{"back up", (*Sim).backUp, 5},
	{"follow", (*Sim).follow, 8},
	{"sync a mirror", (*Sim).syncMirror, 30},
	{"list keys", (*Sim).listKeys, 8},

	{"sync", func(s *Sim) error { return s.makesDurable(s.store.Sync(s.ctx)) }, 6},
	{"checkpoint", func(s *Sim) error { return s.makesDurable(s.store.Checkpoint(s.ctx)) }, 14},
	{"merge", func(s *Sim) error { return s.store.Merge(s.ctx) }, 10},
	{"rebuild", func(s *Sim) error { return s.store.Rebuild(s.ctx) }, 2},
	{"background sync", simulatedOnly(func(s *Sim) error { return s.store.Background.Sync() }), 10},
	{"roll if aged", simulatedOnly(func(s *Sim) error { return s.store.Background.RollIfAged() }), 4},

	{"dead letter", (*Sim).deadLetter, 8},
	{"delete", (*Sim).deleteSomething, 8},
	{"cleaner's round", (*Sim).round, 12},
	{"expire", (*Sim).expire, 4},
	{"sort", (*Sim).sort, 16},
	{"run with the clock ahead", simulatedOnly((*Sim).runAhead), 3},
	{"compact", (*Sim).compact, 4},
	{"erase", (*Sim).erase, 2},
}

// simulatedOnly leaves a step to the engine's own goroutine where there is one.
func simulatedOnly(step func(*Sim) error) func(*Sim) error {
	return func(s *Sim) error {
		if s.disk == nil {
			return nil
		}
		return step(s)
	}
}

// inChat has the operations that a run which is a chat carries out four times as often. So inboxes change, and are
// cleaned and erased, several times between two visits of a mirror.
var inChat = []string{"move a cursor", "write with deletions", "sync a mirror", "tick", "expire", "compact", "erase"}

func (s *Sim) weightOf(op operation) int {
	if s.chats && slices.Contains(inChat, op.name) {
		return 4 * op.weight
	}
	return op.weight
}

func (s *Sim) chooseOperation() operation {
	total := 0
	for _, op := range operations {
		total += s.weightOf(op)
	}
	n := s.random.IntN(total)
	return operations[slices.IndexFunc(operations, func(op operation) bool {
		n -= s.weightOf(op)
		return n < 0
	})]
}

// atomic makes a call that brings about a state or, if it fails, changes nothing.
func (s *Sim) atomic(next *model.State, call func() error) error {
	s.attempt(step{state: next.KeepKeys(s.now())})
	err := call()
	if err != nil && !errors.Is(err, errs.OutcomeUnknown) {
		s.history.withdraw()
	}
	return s.acknowledges(err)
}

// attempt adds a step to the history.
func (s *Sim) attempt(next step) {
	s.noteStep(s.history.current(), next.state)
	s.history.attempt(next)
}

func (s *Sim) noteStep(before, after *model.State) {
	for _, m := range s.mirrors {
		m.noteStep(s.words.Queues, before, after)
	}
	s.noteUnused(after)
}

func (s *Sim) acknowledges(err error) error {
	if err != nil {
		return err
	}
	s.history.acknowledged = s.history.last()
	if !s.config.Async {
		s.history.durable = s.history.last()
	}
	return nil
}

func (s *Sim) makesDurable(err error) error {
	if err == nil {
		s.history.durable = s.history.acknowledged
	}
	return err
}

func (s *Sim) write(n int) error {
	before := s.history.current()
	batch := make([]commitlog.Record, n)
	for i := range batch {
		if batch[i] = s.message(); batch[i].Key == nil && before.Compacts(batch[i].Queue.Topic()) && !s.oneIn(4) {
			batch[i].Key = s.words.Keys[0]
		}
	}
	c := &command.Command{Records: batch}
	if _, _, refusal := before.Do(c, s.now()); !s.sheds || refusal != nil {
		return s.send(c)
	}
	return s.writeShedding(batch, func() error {
		_, err := s.store.Submit(s.ctx, c, nil)
		return err
	})
}

// writeShedding is a write that may first have to drop the store's oldest messages.
func (s *Sim) writeShedding(batch []commitlog.Record, call func() error) error {
	cleaning := s.beginCleaning()
	cleaning.Sheds = true
	failure := call()
	got, err := model.Observe(s.ctx, s.store, &s.words)
	if err != nil {
		return brokenIf(err, "read after a write")
	}
	shed := cleaning.Before.Without(func(m *commitlog.Record) bool {
		return !slices.ContainsFunc(got.Messages, func(kept *commitlog.Record) bool { return model.Same(kept, m) })
	})
	for name, q := range got.Queues {
		shed = shed.Trim(name, q.Start)
	}
	if err := cleaning.Permits(shed); err != nil {
		return brokenIf(err, "after a write under the cap")
	}
	s.attempt(step{state: shed, cleaning: cleaning})
	err = s.atomic(shed.Append(batch, s.now()), func() error { return failure })
	if _, lost := s.history.find(got, s.history.acknowledged); lost != nil {
		return brokenIf(lost, "after a write under the cap")
	}
	if !errors.Is(err, errs.StoreFull) {
		return err
	}
	if s.faults.crash != nil { // Nobody lived to see the refusal.
		return nil
	}
	return s.checkNoRoom(shed, batch)
}

// checkNoRoom checks the refusal of a batch under drop.oldest: it would not have fitted without any of the messages.
func (s *Sim) checkNoRoom(state *model.State, batch []commitlog.Record) error {
	const emptiedQueueBytes, leastIndexBytes, mostIndexBytes = 300, 12, 150
	stats, err := s.store.Stats(s.ctx)
	if err != nil {
		return err
	}
	// What follows the checkpoint counts twice, for what it will add to the views.
	bytes := stats.LogBytes + int64(stats.Written-stats.Checkpointed)
	for _, v := range stats.Views {
		bytes += v.Bytes
	}
	for i := range batch {
		bytes += int64(batch[i].EncodedBytes()) + mostIndexBytes
	}
	queueBytes := map[commitlog.QueueName]int64{}
	for _, m := range state.Messages {
		queueBytes[m.Queue] += int64(m.EncodedBytes()-len(m.Body)) + leastIndexBytes
		if !s.compresses {
			queueBytes[m.Queue] += int64(len(m.Body))
		}
	}
	for _, n := range queueBytes {
		bytes -= n - n/8 - emptiedQueueBytes
	}
	if limit := int64(s.config.BuiltIn[settings.StoreMaxBytes]); bytes <= limit {
		return broken{fmt.Errorf("a write is refused, though the store would have taken %d bytes of %d", bytes, limit)}
	}
	return nil
}

func (s *Sim) setSomething() error {
	topic, id := pick(s.random, "", "t", "t", "t2"), pick(s.random, chosen...)
	if s.idles && s.oneIn(2) {
		id = settings.QueueIdleMs
	}
	if s.oneIn(5) || s.compresses && id == settings.RetentionBytes { // the model knows no compressed sizes
		return s.set(topic, id, nil)
	}
	return s.set(topic, id, new(pick(s.random, choices[id]...)))
}

// set sets a setting or, given nil, resets it.
func (s *Sim) set(topic string, id settings.ID, value *settings.Value) error {
	var text string
	if value != nil {
		text = id.Format(*value)
	}
	s.record("  %q %s=%s", topic, id, text)
	change, err := settings.Parse(topic, map[string]string{id.String(): text})
	if err != nil {
		return err
	}
	next := s.history.current().Configure(topic, id, value, s.now())
	return s.atomic(next, func() error { return s.store.Configure(s.ctx, change) })
}

func (s *Sim) query() error { return brokenIf(s.check(s.store, s.history.current()), "query") }

// queryBeside asks a read-only store that has stayed open, while the writer has done what it likes.
func (s *Sim) queryBeside() (err error) {
	if s.reader == nil {
		c := s.config
		c.ReadOnly = true
		if s.reader, err = engine.Open(c); err != nil {
			return brokenIf(err, "open beside the writer")
		}
	}
	return brokenIf(s.checkReader(s.reader, s.history.current()), "query beside the writer")
}

func (s *Sim) reopen() error { return s.makesDurable(s.closeStore()) }

func (s *Sim) reopenFromLog() error {
	if err := s.reopen(); err != nil || s.faults.crash != nil {
		return err
	}
	s.disarm()
	fsys, dir := s.config.FS, s.config.Dir
	names, err := fsys.List(dir)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == commitlog.Dir }) {
		inside, _ := fsys.List(filepath.Join(dir, name)) // nothing, if it is a file
		for _, file := range inside {
			err = errors.Join(err, fsys.Remove(filepath.Join(dir, name, file)))
		}
		err = errors.Join(err, fsys.Remove(filepath.Join(dir, name)))
	}
	return errors.Join(err, fsys.SyncDir(dir))
}
