package archive_test

import (
	"path/filepath"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/maintenance/archive"
)

func (w *world) histories() (names []string) {
	for _, s := range w.spans() {
		if len(names) == 0 || names[len(names)-1] != s.History {
			names = append(names, s.History)
		}
	}
	return names
}

func TestARestoredStoreGoesOnAndTheHistoryThatItLeftStaysForKeep(t *testing.T) {
	old := newWorld(t, 1).newMachine()
	good := old.putAndSend("t", 20)
	mistaken := old.putAndSend("mistake", 20)
	old.sendAll() // which merges the chunks on both sides of the fork
	old.stop()
	old.pass(3 * keep) // The time for which a history is kept starts when it is left.

	m, err := old.restore("", good.at)
	check(t, err)
	m.sendAll()
	later := m.putAndSend("t", 5)
	m.pass(keep - time.Hour)
	m.sendAll()
	if m.bases() != 1 || len(m.histories()) != 2 {
		t.Fatalf("there are %d bases, and the spans %+v", m.bases(), m.spans())
	}
	m.wantMoments(good, mistaken, later)
	m.wantCurrent()
	check(t, m.tryMoment(m.histories()[0], moment{messages: mistaken.messages}))

	m.erase("t") // for a base that needs nothing from before the fork
	m.sendAll()
	m.pass(keep)
	m.sendAll()
	m.wantCurrent()
	if m.holds("mistake") || len(m.histories()) != 1 {
		t.Errorf("the history that was left is still there: %+v", m.spans())
	}
}

func TestACopyThatIsWrittenToBesideTheStoreHarmsNeither(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	shared := m.putAndSend("t", 10)
	stray := m.copy()
	var mine, theirs moment
	for range 12 {
		theirs = stray.putAndSend("stray", 1)
		mine = m.putAndSend("t", 1)
	}
	for range 2 {
		m.pass(time.Hour)
		stray.sendAll()
		m.sendAll()
	}
	m.wantWhole()
	m.wantMoments(shared)
	wantError(t, m.tryMoment("", moment{}), archive.ErrAmbiguous)
	wantError(t, m.tryMoment("", mine), archive.ErrAmbiguous)
	// The store is still in its first timeline, and the copy in a second.
	for _, name := range m.histories() {
		check(t, m.tryMoment(name, map[byte]moment{'1': mine, '2': theirs}[name[0]]))
	}
}

func TestAnIdleStoreWhoseBackupACopyHasExpiredSendsItAgain(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.putAndSend("t", 3)
	stray := m.copy()
	mine := m.putAndSend("t", 3)
	stray.putAndSend("stray", 1)
	stray.pass(2 * keep)
	stray.putAndSend("stray", 1)
	stray.sendAll()
	m.pass(time.Hour)
	m.sendAll()
	check(t, m.tryMoment(m.histories()[1], moment{messages: mine.messages}))
}

func TestACopyThatHasRolledAndAStoreThatHasNotShareNoBase(t *testing.T) {
	w := newWorld(t, 1)
	m := w.emptyMachine()
	m.open()
	m.put("t", 5)
	rolled := m.copy()
	rolled.compact()
	rolled.send()
	m.putAndSend("t", 3)
	m.wantCurrent()
}

func TestAPowerCutThatTakesSentWritesStartsAHistory(t *testing.T) {
	m := newWorld(t, 1).emptyMachine()
	m.config.Async = true
	m.open()
	m.putAndSend("t", 3)
	check(t, m.Sync(t.Context()))
	lost := m.putAndSend("lost", 3)
	after := m.emptyMachine()
	after.config.FS = m.disk.PowerCutKeeping(0)
	after.open()
	after.putAndSend("t", 3)
	after.wantCurrent()
	after.wantMoments(lost)
	if len(m.histories()) != 2 {
		t.Errorf("the spans are %+v", m.spans())
	}
}

func TestAWriterNoticesThatTheLogHasBeenReplaced(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.putAndSend("t", 3)
	other := m.copy()
	other.put("t", 1)
	left := m.putAndSend("t", 6)
	other.closeStore()
	m.closeStore()
	for path, data := range other.disk.Files() {
		check(t, vfs.MakeDir(m.disk, filepath.Dir(path)))
		check(t, vfs.WriteFile(m.disk, path, data))
	}
	m.send()
	m.open()
	mine := m.moment()
	check(t, m.tryMoment(m.histories()[1], moment{messages: mine.messages}))
	check(t, m.tryMoment(m.histories()[0], left))
}

func TestTwoWritersOfOneStoreShareABaseAndMergeEachOthersChunks(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	second := m.newWriter(m.writerConfig())
	var moments []moment
	for i := range 100 {
		m.put("t", 1)
		moments = append(moments, m.moment())
		if i%2 == 0 {
			m.send()
		}
		if i%3 == 0 {
			check(t, second.SendChunks(t.Context()))
		}
	}
	for range 3 {
		m.pass(time.Hour)
		check(t, second.SendAll(t.Context()))
		m.sendAll()
	}
	m.wantMoments(moments[0], moments[37], moments[98])
	m.wantCurrent()
	if chunks := len(m.keys("log/")); chunks > 25 || m.bases() != 1 || len(m.spans()) != 1 {
		t.Errorf("there are %d chunks, %d bases and the spans %+v", chunks, m.bases(), m.spans())
	}
}

func TestChunksBasesAndUpkeepRunBesideEachOtherAndTheStore(t *testing.T) {
	m := newWorld(t, 1).emptyMachine()
	m.disk.MapsOnlyToRead = true // The race detector would take a simulated mapping for memory that the two share.
	m.open()
	m.send()
	f := archive.NewFollower(m.writer)
	for range 30 {
		var steps sync.WaitGroup
		steps.Go(func() { _ = f.Tick(t.Context()) }) // The outcome is checked below.
		steps.Go(func() { f.Tend(t.Context()) })
		steps.Go(func() { _ = m.writer.OpenSegments() })
		m.put("t", 5)
		if m.intN(4) == 0 {
			m.erase("t")
		}
		steps.Wait()
		m.pass(40 * time.Minute)
	}
	m.sendAll()
	m.wantCurrent()
	if _, err := m.source().Restore(t.Context(), m.config, "", commitlog.Never); err == nil {
		t.Error("a restore has overwritten the store")
	}
}

func TestAChunkThatHasNotRolledDoesNotFollowABaseThatHas(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.putAndSend("t", 5)
	rolled := m.copy()
	rolled.compact()
	rolled.slack = -1 << 30 // so that a base is due
	rolled.send()
	m.putAndSend("t", 3)
	if m.bases() != 2 {
		t.Fatalf("there are %d bases", m.bases())
	}
	m.wantCurrent()
}

func TestOneWriteToACopyDoesNotReplaceAStoreThatGoesOn(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.putAndSend("t", 3)
	trial := m.copy()
	before := m.putAndSend("t", 3)
	trial.putAndSend("trial", 1)
	m.putAndSend("t", 3)
	wantError(t, m.tryMoment("", moment{}), archive.ErrAmbiguous)
	m.wantMoments(before)
}

func TestAHistoryStaysForKeepAfterARestoreHasGoneBackToTheOneBefore(t *testing.T) {
	first := newWorld(t, 1).newMachine()
	early := first.putAndSend("t", 3)
	late := first.putAndSend("t", 3)
	first.stop()
	second, err := first.restore("", early.at)
	check(t, err)
	second.putAndSend("second", 3)
	second.pass(keep - time.Hour)
	left := second.moment()
	second.stop()
	name := first.histories()[1]

	third, err := first.restore("", late.at)
	check(t, err)
	third.putAndSend("t", 1)
	third.pass(keep - time.Hour)
	third.sendAll()
	check(t, third.tryMoment(name, left))
	third.pass(time.Hour)
	third.sendAll()
	if third.holds("second") {
		t.Errorf("the history that was left is still there: %+v", third.spans())
	}
}

func TestAWrongClockDoesNotBringBackAHistoryThatWasLeft(t *testing.T) {
	w := newWorld(t, 1)
	old := w.emptyMachine()
	var leap time.Duration
	old.config.Now = func() time.Time { return w.now().Add(leap) }
	old.open()
	good := old.putAndSend("t", 3)
	leap = 365 * 24 * time.Hour
	old.putAndSend("mistake", 3)
	old.stop()
	m, err := w.restore("", good.at.Add(-time.Second))
	check(t, err)
	newest := moment{messages: m.putAndSend("t", 3).messages}
	wantError(t, m.tryMoment("", newest), archive.ErrAmbiguous)
	check(t, m.tryMoment(m.histories()[1], newest))
}

func TestAHistoryCountsFromItsFirstWriteThoughOnlyALaterBaseHasThat(t *testing.T) {
	old := newWorld(t, 1).newMachine()
	good := old.putAndSend("t", 3)
	mistaken := old.putAndSend("mistake", 3)
	old.stop()
	m, err := old.restore("", good.at)
	check(t, err)
	m.put("t", 3)
	unsent := m.moment()
	m.reopen()
	m.put("t", 3)
	m.compact()
	m.send()
	m.wantMoments(good, mistaken, unsent)
	m.wantCurrent()
}

func TestAStoreThatWasRestoredToATimeIsTheNewestBeforeItIsWrittenTo(t *testing.T) {
	old := newWorld(t, 1).newMachine()
	good := old.putAndSend("t", 3)
	mistaken := old.putAndSend("mistake", 3)
	old.stop()
	old.pass(time.Minute)
	m, err := old.restore("", good.at)
	check(t, err)
	m.send()
	m.wantCurrent()
	m.wantMoments(good, mistaken, m.moment())
	m.putAndSend("t", 1)
	m.wantCurrent()
	if m.bases() != 1 {
		t.Errorf("there are %d bases", m.bases())
	}
}

func TestASecondRestoreToALaterTimeReplacesTheFirst(t *testing.T) {
	first := newWorld(t, 1).newMachine()
	early := first.putAndSend("t", 3)
	late := first.putAndSend("t", 3)
	mistaken := first.putAndSend("mistake", 3)
	first.stop()
	moments := []moment{early, late, mistaken}
	for _, to := range []moment{early, late, mistaken} {
		first.pass(time.Minute)
		m, err := first.restore("", to.at)
		check(t, err)
		moments = append(moments, m.putAndSend("again", 3))
		m.wantCurrent()
		m.wantMoments(moments...)
		m.stop()
	}
}

func TestOnlyItsOwnStoreLabelsABackupAgain(t *testing.T) {
	w := newWorld(t, 1)
	m, other := w.newMachine(), w.emptyMachine()
	other.open()
	m.put("t", 1)
	m.sendAll()
	w.bucket.Tamper("store", nil)
	other.put("t", 1)
	wantError(t, other.backup().SendChunks(t.Context()), archive.ErrOtherBackup)
	m.stopWriter()
	m.sendAll()
	m.wantCurrent()
}

// A writer would otherwise share the objects that are there, and no key would restore the mixture.
func TestABackupIsLabelledAgainOnlyWithItsOwnRecipients(t *testing.T) {
	newIdentity := func() *age.X25519Identity {
		identity, err := age.GenerateX25519Identity()
		check(t, err)
		return identity
	}
	w, own := newWorld(t, 1), newIdentity()
	w.identity = own
	m := w.newMachine()
	m.putAndSend("t", 1)
	m.stopWriter()
	w.bucket.Tamper("store", nil)
	for _, other := range []*age.X25519Identity{nil, newIdentity()} {
		w.identity = other
		wantError(t, m.newWriter(m.writerConfig()).SendAll(t.Context()), archive.ErrOtherBackup)
	}
	w.identity = own
	m.put("t", 1)
	m.sendAll()
	m.wantCurrent()
}

// A rule that expires the oldest objects takes the label and the manifest before the pieces.
func TestPiecesAreNotSharedWhereNothingTellsTheirRecipients(t *testing.T) {
	w := newWorld(t, 1)
	m := w.emptyMachine()
	m.open()
	m.put("t", 100)
	m.sendAll()
	for _, key := range append(w.keys("base/"), "store") {
		w.bucket.Tamper(key, nil)
	}
	var err error
	w.identity, err = age.GenerateX25519Identity()
	check(t, err)
	wantError(t, m.newWriter(m.writerConfig()).SendAll(t.Context()), archive.ErrOtherBackup)

	w.identity = nil
	m.sendAll() // The writer that is running has seen the label.
	m.wantCurrent()
}
