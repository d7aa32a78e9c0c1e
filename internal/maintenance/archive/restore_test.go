package archive_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/archive"
	"github.com/braidlog/braid/internal/maintenance/repair"
	"github.com/braidlog/braid/internal/testkit/buckettest"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

func TestATopicThatWasDeletedErasedAndCompactedComesBackWhole(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.putAndSend("other", 10)
	before := m.putAndSend("doomed", 60)
	m.erase("doomed")
	m.compact()
	m.sendAll()
	for _, data := range m.disk.Files() {
		if bytes.Contains(data, []byte("doomed")) {
			t.Fatal("the store still has the topic")
		}
	}
	m.wantMoments(before)
	m.wantCurrent()
}

func TestTheSecondBeforeIsRestoredEvenIfTheDeletionItselfIsNeverSeen(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.putAndSend("doomed", 5)
	m.pass(time.Hour)
	before := m.moment()
	m.pass(time.Second)
	m.send()
	m.writer.CloseSegments() // as on Windows
	m.erase("doomed")
	m.send()
	m.wantMoments(before)
	m.wantCurrent()
}

// TestEveryMomentCanBeRestored runs random lives, in which the backup sees each step.
func TestEveryMomentCanBeRestored(t *testing.T) {
	for seed := range uint64(4) {
		m := newWorld(t, seed).emptyMachine()
		m.slack = 2000
		m.open()
		m.send()
		m.disk.Before = func(op simfs.Op) error { // This stands in for the follower's watch on new segments.
			if op.Verb == simfs.Remove && m.writer != nil {
				return m.writer.OpenSegments()
			}
			return nil
		}
		var moments []moment
		for range 60 {
			m.live()
			m.send()
			moments = append(moments, m.moment())
			m.pass(time.Second)
			m.send()
			if m.intN(6) == 0 {
				m.pass(20 * time.Minute)
				m.sendAll()
			}
			if m.intN(10) == 0 {
				m.stopWriter()
				m.send()
			}
		}
		m.wantMoments(moments...)
		m.wantCurrent()
		if spans := m.spans(); len(spans) != 1 || spans[0].Gap || spans[0].Bytes == 0 || m.bases() < 2 {
			t.Errorf("seed %d: %d bases, and the spans %+v", seed, m.bases(), spans)
		}
	}
}

// live takes one random step.
func (m *machine) live() {
	topic := fmt.Sprint("topic-", m.intN(3))
	switch n := m.intN(16); n {
	case 0:
		m.erase(topic)
	case 1:
		m.compact()
	case 2:
		m.sort(func() {})
	case 3:
		m.reopen()
	case 4:
		m.pass(2 * time.Second)
		check(m.t, m.DeleteTopic(m.t.Context(), topic))
	default:
		m.put(topic, n-4)
	}
}

// TestARestoreIsRightOrRefusedWhateverFails has requests fail, writers restart and the cleaner run meanwhile.
func TestARestoreIsRightOrRefusedWhateverFails(t *testing.T) {
	restored, refused := 0, 0
	for seed := range uint64(6) {
		m := newWorld(t, seed).newMachine()
		second := m.newWriter(m.writerConfig())
		var moments []moment
		for range 10 {
			failsIn := []int{1, 3, 10}[m.intN(3)]
			m.bucket.SetFault(func(buckettest.Request) buckettest.Fault {
				if m.intN(failsIn) > 0 {
					return buckettest.None
				}
				return []buckettest.Fault{buckettest.Refused, buckettest.AnswerLost}[m.intN(2)]
			})
			for range 6 {
				m.live()
				moments = append(moments, m.moment())
				w := []*archive.Writer{m.backup(), m.backup(), second}[m.intN(3)]
				if err := w.SendAll(t.Context()); err != nil {
					wantError(t, err, buckettest.ErrUnavailable)
				}
				if m.intN(5) == 0 {
					m.stopWriter()
				}
				m.pass(time.Duration(m.intN(10)) * time.Minute)
			}
		}
		m.comeUp()
		m.sendAll()
		m.wantCurrent()
		spans := m.spans()
		for _, want := range moments {
			inGap := slices.ContainsFunc(spans, func(s archive.Span) bool {
				return s.Gap && want.at.After(s.From) && want.at.Before(s.To)
			})
			err := m.tryMoment("", want)
			if inGap != (err != nil) || inGap && !errors.Is(err, archive.ErrGap) {
				t.Fatalf("seed %d: a restore to %v ends with %v, and the spans are %+v", seed, want.at, err, spans)
			}
			if inGap {
				refused++
			} else {
				restored++
			}
		}
	}
	if restored < 100 || refused == 0 {
		t.Errorf("%d moments were restored and %d refused", restored, refused)
	}
}

func TestWhatIsCleanedDuringAnOutageIsAGap(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	before := m.putAndSend("kept", 5)
	m.goDown()
	m.put("kept", 5)
	sortedOnly := m.moment()
	m.put("lost", 5)
	within := m.moment()
	m.writer.CloseSegments()
	m.erase("lost")
	m.put("kept", 5)
	after := m.moment()
	m.compact()
	wantError(t, m.writer.SendChunks(t.Context()), buckettest.ErrUnavailable)
	m.comeUp()

	// Until the new base is complete, the newest state is the one before the gap.
	check(t, m.writer.SendChunks(t.Context()))
	m.put("kept", 1)
	check(t, m.writer.SendChunks(t.Context()))
	m.wantMoments(moment{messages: before.messages})
	wantError(t, m.tryMoment("", after), archive.ErrGap)
	if spans := m.spans(); len(spans) != 2 || !spans[1].Gap {
		t.Errorf("the spans are %+v", spans)
	}

	m.send()
	m.wantMoments(before, sortedOnly, after)
	m.wantCurrent()
	wantError(t, m.tryMoment("", within), archive.ErrGap)
	spans := m.spans()
	if len(spans) != 3 || !spans[1].Gap || !spans[1].From.After(sortedOnly.at) || !spans[1].To.After(within.at) {
		t.Errorf("the spans are %+v", spans)
	}
}

// grown returns a machine whose backup has two bases, with chunks after each, and a moment between those.
func grown(w *world) (*machine, moment) {
	m := w.emptyMachine()
	m.open()
	m.put("first-topic", 30)
	m.send()
	m.putAndSend("second-topic", 3)
	m.reopen()
	early := m.putAndSend("second-topic", 3)
	m.erase("first-topic")
	m.send()
	m.putAndSend("second-topic", 2)
	m.reopen()
	m.putAndSend("second-topic", 2)
	return m, early
}

func TestEachMissingOrAlteredObjectIsNamed(t *testing.T) {
	m, early := grown(newWorld(t, 1))
	newest, whole := moment{messages: m.moment().messages}, m.bucket
	chunks := m.keys("log/")
	for key, body := range whole.Objects() {
		flipped := bytes.Clone(body)
		flipped[len(body)/2] ^= 1
		for what, body := range map[string][]byte{
			"removed": nil, "flipped": flipped, "halved": body[:len(body)/2], "swapped": whole.Objects()[m.keys("piece/")[0]],
		} {
			// A mark's contents do not matter. Without it, or the last chunk, the backup is as it once was.
			isLast := key == chunks[len(chunks)-1] && body == nil
			if strings.HasSuffix(key, ".complete") || isLast || bytes.Equal(body, whole.Objects()[key]) {
				continue
			}
			m.bucket = whole.Clone()
			m.bucket.Tamper(key, body)
			want := archive.ErrAltered
			if body == nil {
				want = archive.ErrMissing
			}
			report, err := m.source().Verify(t.Context(), nil)
			if !errors.Is(errors.Join(append(report.Damage, err)...), want) {
				t.Errorf("verify with %s %s: %v", key, what, err)
			}
			for _, moment := range []moment{early, newest} {
				if err := m.tryMoment("", moment); err != nil && !errors.Is(err, errs.Damaged) {
					t.Errorf("restore with %s %s: %v", key, what, err)
				}
			}
			m.bucket = whole
		}
		m.bucket = whole
	}
}

func TestARestoreFetchesAgainWhatBreaksOff(t *testing.T) {
	m, early := grown(newWorld(t, 1))
	tried := map[string]int{}
	m.bucket.SetFault(func(r buckettest.Request) buckettest.Fault {
		tried[r.Key]++
		if r.Verb == buckettest.Get && tried[r.Key]%2 == 1 {
			return buckettest.AnswerLost
		}
		return buckettest.None
	})
	m.wantMoments(early)
	m.wantCurrent()
}

func TestARestoreThatFailsAtAnyRequestLeavesNothingInTheWay(t *testing.T) {
	m, _ := grown(newWorld(t, 1))
	for failAt := 1; ; failAt++ {
		requests := 0
		m.bucket.SetFault(func(buckettest.Request) buckettest.Fault {
			requests++
			if requests >= failAt {
				return buckettest.Refused
			}
			return buckettest.None
		})
		other := m.emptyMachine()
		_, err := m.source().Restore(t.Context(), other.config, "", commitlog.Never)
		if err == nil {
			return
		}
		wantError(t, err, buckettest.ErrUnavailable)
		for path := range other.disk.Files() {
			if !strings.HasSuffix(path, "LOCK") {
				t.Fatalf("a failure at request %d has left %s", failAt, path)
			}
		}
	}
}

func TestAPowerCutAtAnyStepOfARestoreLeavesTheWholeStoreOrNone(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.put("t", 50)
	m.send()
	want := m.moment().messages
	other := m.emptyMachine()
	cuts := make(chan *simfs.Disk, 1000)
	other.disk.Before = func(simfs.Op) error {
		cuts <- other.disk.PowerCut()
		return nil
	}
	_, err := m.source().Restore(t.Context(), other.config, "", commitlog.Never)
	check(t, err)
	other.disk.Before = nil
	close(cuts)
	for disk := range cuts {
		other.disk = disk
		other.config.FS = disk
		if _, err := engine.Inspect(other.config); errors.Is(err, errs.NotStore) {
			_, err := m.source().Restore(t.Context(), other.config, "", commitlog.Never)
			check(t, err)
		}
		other.open()
		if got := other.moment().messages; got != want {
			t.Fatalf("the store has\n%s", got)
		}
		other.closeStore()
		for path := range disk.Files() {
			if strings.Contains(path, "fetched") {
				t.Fatalf("%s is left", path)
			}
		}
	}
}

func TestARestoreLeavesAnotherProgramsDirectoryAlone(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	other := m.emptyMachine()
	check(t, vfs.MakeDir(other.disk, dir+"/fetched"))
	check(t, vfs.WriteFile(other.disk, dir+"/fetched/notes", []byte("mine")))
	_, err := m.source().Restore(t.Context(), other.config, "", commitlog.Never)
	wantError(t, err, errs.NotStore)
	if len(other.disk.Files()) != 1 {
		t.Errorf("the directory has %d files", len(other.disk.Files()))
	}
}

func TestEncryptionLeavesNoNameAndNoBodyInTheBucket(t *testing.T) {
	for _, encrypted := range []bool{false, true} {
		w := newWorld(t, 1)
		if encrypted {
			var err error
			w.identity, err = age.GenerateX25519Identity()
			check(t, err)
		}
		m, early := grown(w)
		m.putAndSend("second-topic", 20)
		m.sendAll()
		id := engine.Of(m.Store).ID()
		for _, text := range []string{"first-topic", "second-topic", "queue-", "-body-", string(id[:])} {
			if w.holds(text) == encrypted {
				t.Errorf("encrypted is %t, and so is whether the bucket holds %q", encrypted, text)
			}
		}
		m.wantMoments(early)
		m.wantCurrent()
	}
}

func TestAnotherStoreOrOtherRecipientsAreRefused(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	keys := m.keys("")
	other := m.emptyMachine()
	other.open()
	wantError(t, other.backup().SendAll(t.Context()), archive.ErrOtherBackup)
	check(t, other.backup().Upkeep(t.Context()))
	c := m.writerConfig()
	c.Recipients = []string{"someone"}
	wantError(t, m.newWriter(c).SendAll(t.Context()), archive.ErrOtherBackup)
	if !slices.Equal(keys, m.keys("")) {
		t.Errorf("the bucket now has %q", m.keys(""))
	}
}

func TestARestoreKeepsAHoldThatBeganAfterTheFirstBase(t *testing.T) {
	w := newWorld(t, 1)
	m := w.emptyMachine()
	var leap time.Duration
	m.config.Now = func() time.Time { return w.now().Add(leap) }
	m.open()
	m.putAndSend("t", 2)
	leap = 5 * time.Hour
	m.put("t", 1)
	m.reopen() // which saves the clock's state, as the background would have
	m.putAndSend("t", 1)
	w.pass(leap)
	restored, err := w.restore("", time.Time{})
	check(t, err)
	stats, err := restored.Stats(t.Context())
	check(t, err)
	if stats.ExpiryHold == 0 {
		t.Error("expiry is not held")
	}
}

func TestDamageIsNotSentAndARepairGetsANewBase(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	before := m.putAndSend("t", 5)
	m.put("t", 5)
	m.closeStore()
	path := dir + "/commitlog/" + commitlog.Segment{}.String()
	data := m.disk.Files()[path]
	data[bytes.Index(data, []byte("t-body-8"))] ^= 1
	check(t, vfs.WriteFile(m.disk, path, data))
	wantError(t, m.writer.SendAll(t.Context()), braid.ErrDamaged)
	if m.holds("t-body-9") {
		t.Error("the damaged segment was sent")
	}
	_, err := repair.Run(t.Context(), m.config)
	check(t, err)
	m.open()
	m.put("t", 2)
	m.sendAll()
	m.wantCurrent()
	m.wantMoments(before)
}

func TestARepairOfWhatWasSentGetsANewBase(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	before := m.putAndSend("t", 60)
	before.at = m.now() // Nothing sees the store between its last write and the repair.
	m.stop()
	path := dir + "/commitlog/" + commitlog.Segment{}.String()
	data := m.disk.Files()[path]
	data[bytes.Index(data, []byte("t-body-8"))] ^= 1
	check(t, vfs.WriteFile(m.disk, path, data))
	m.pass(time.Minute)
	_, err := repair.Run(t.Context(), m.config)
	check(t, err)
	m.open()
	m.sendAll()
	m.putAndSend("t", 1)
	m.wantCurrent()
	m.wantMoments(before)
}

func TestALastChunkThatIsCutShortFailsOnlyTheRestoresThatNeedIt(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	before := m.putAndSend("t", 3)
	before.at = m.now()
	m.reopen() // so that the chunk is all that shows its timeline
	m.putAndSend("t", 1)
	m.bucket.Tamper(m.keys("log/")[3], []byte("short"))
	wantError(t, m.tryMoment("", moment{}), archive.ErrAltered)
	m.wantMoments(before)
	m.sendAll()
	m.wantMoments(moment{messages: m.moment().messages})
}
