package archive_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/maintenance/archive"
	"github.com/braidlog/braid/internal/testkit/buckettest"
)

func TestErasedBytesLeaveTheBucketAfterKeepAndNoSooner(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		m := newWorld(t, 1).emptyMachine()
		m.open()
		m.put("secret", 3) // These are in the first base, and the next in chunks.
		m.putAndSend("other", 5)
		before := m.putAndSend("secret", 3)
		m.erase("secret")
		check(t, m.writer.SendChunks(t.Context()))
		if restarts {
			m.stopWriter()
		}
		m.send()
		m.pass(keep - 2*time.Second)
		m.sendAll()
		m.wantMoments(before)
		m.pass(2 * time.Second)
		m.sendAll()
		if m.holds("secret") || m.bases() != 1 {
			t.Errorf("the bucket still has the topic, or not one base: %q", m.keys(""))
		}
		m.wantCurrent()
		wantError(t, m.tryMoment("", before), archive.ErrGap)
	}
}

func TestErasuresThatFollowEachOtherShareABase(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	for range 5 {
		m.putAndSend("t", 1)
		m.erase("t")
		m.send()
	}
	if m.bases() != 2 {
		t.Errorf("there are %d bases", m.bases())
	}
	m.pass(time.Hour)
	m.send()
	if m.bases() != 3 {
		t.Errorf("an hour later there are %d bases", m.bases())
	}
}

func TestUpkeepGoesByTheBucketsClock(t *testing.T) {
	for _, wrongBy := range []time.Duration{10 * keep, -10 * keep} {
		m, early := grown(newWorld(t, 1))
		c := m.writerConfig()
		c.Store.Now = func() time.Time { return m.now().Add(wrongBy) }
		w := m.newWriter(c)
		check(t, w.SendAll(t.Context()))
		m.wantMoments(early)
		m.pass(keep)
		check(t, w.SendAll(t.Context()))
		if m.holds("first-topic") {
			t.Errorf("with a clock that is wrong by %v, the first base has stayed", wrongBy)
		}
	}
}

func TestTheNewestStateAlwaysStays(t *testing.T) {
	m, _ := grown(newWorld(t, 1))
	// The upkeep is that of a copy from earlier in the same history, for which the newest state is not its own.
	earlier := m.copy()
	m.putAndSend("second-topic", 3)
	m.pass(100 * keep)
	earlier.sendAll()
	m.wantCurrent()
}

// TestAFailureAtEachRequestLosesNothing runs a writer that has chunks and a base to send, chunks to merge, and a base
// and a whole history to delete. After the failure, the same writer goes on or a new one starts.
func TestAFailureAtEachRequestLosesNothing(t *testing.T) {
	m, _ := grown(newWorld(t, 1))
	left := m.copy()
	left.putAndSend("left", 3)
	m.putAndSend("second-topic", 1)
	m.pass(keep + time.Hour)
	kept := m.putAndSend("third-topic", 10)
	m.putAndSend("third-topic", 1)
	m.stopWriter()
	m.put("third-topic", 3)
	m.erase("third-topic")
	start := m.bucket

	m.bucket = start.Clone()
	m.sendAll()
	requests, keys := m.bucket.TakeRequests(), len(m.keys(""))
	if m.holds("first-topic") || m.holds("left") || m.bases() != 2 {
		t.Fatalf("the upkeep has left %q", m.keys(""))
	}
	for failAt := range requests {
		for _, fault := range []buckettest.Fault{buckettest.Refused, buckettest.AnswerLost} {
			m.stopWriter()
			m.bucket = start.Clone()
			done := 0
			m.bucket.SetFault(func(buckettest.Request) buckettest.Fault {
				done++
				switch {
				case done <= failAt:
					return buckettest.None
				case done == failAt+1:
					return fault
				}
				return buckettest.Refused
			})
			wantError(t, m.backup().SendAll(t.Context()), buckettest.ErrUnavailable)
			m.comeUp()
			m.wantWhole()
			m.wantMoments(kept)
			if (failAt+int(fault))%2 == 0 {
				m.stopWriter()
			}
			m.sendAll()
			m.wantCurrent()
			if m.holds("first-topic") || m.holds("left") || len(m.keys("")) > keys+2 {
				t.Fatalf("after a failure at %v, the bucket has %q", requests[failAt], m.keys(""))
			}
		}
	}
}

func TestThePiecesOfABaseThatWasNeverCompletedGo(t *testing.T) {
	m := newWorld(t, 1).emptyMachine()
	m.open()
	m.put("secret", 30)
	m.bucket.SetFault(func(r buckettest.Request) buckettest.Fault {
		if strings.HasSuffix(r.Key, ".complete") {
			return buckettest.Refused
		}
		return buckettest.None
	})
	wantError(t, m.backup().SendAll(t.Context()), buckettest.ErrUnavailable)
	m.comeUp()
	wantError(t, m.tryMoment("", moment{}), archive.ErrNoBackup)
	m.stopWriter()
	m.erase("secret")
	m.sendAll()
	m.pass(keep)
	m.sendAll()
	m.wantCurrent()
	if m.holds("secret") {
		t.Errorf("the bucket has %q", m.keys(""))
	}
}

func TestUpkeepMendsABackupThatHasLostAnObject(t *testing.T) {
	for _, prefix := range []string{"log/", "piece/", "base/", ""} {
		m := newWorld(t, 1).newMachine()
		m.putAndSend("t", 4)
		for _, key := range m.keys(prefix) {
			m.bucket.Tamper(key, nil)
		}
		m.putAndSend("t", 1)
		m.sendAll()
		m.wantMoments(moment{messages: m.moment().messages})
	}
}

func TestUpkeepLeavesOtherObjectsAlone(t *testing.T) {
	m, _ := grown(newWorld(t, 1))
	others := []string{"log/notes", "nested/" + m.keys("log/")[0], "piece/x-1", "readme"}
	for _, key := range others {
		m.bucket.Tamper(key, []byte("mine"))
	}
	m.pass(2 * keep)
	m.sendAll()
	for _, key := range others {
		if !slices.Contains(m.keys(""), key) {
			t.Errorf("%s is gone", key)
		}
	}
}

func TestMergedChunksStayLongEnoughForARestoreThatHasListedThem(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	middle := m.putAndSend("t", 10)
	m.putAndSend("t", 10)
	for _, want := range []int{21, 21, 1} {
		m.sendAll()
		if got := len(m.keys("log/")); got != want {
			t.Errorf("there are %d chunks, and not %d", got, want)
		}
		m.pass(6 * time.Minute)
	}
	m.wantMoments(middle)
	m.wantCurrent()
}

func TestAWriterStopsOnceItsPrefixHasBeenEmptiedAndGivenToAnotherStore(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.putAndSend("t", 3)
	for _, key := range m.keys("") {
		m.bucket.Tamper(key, nil)
	}
	other := m.newMachine()
	other.putAndSend("other", 3)
	keys := m.keys("")
	m.pass(time.Hour)
	wantError(t, m.writer.Upkeep(t.Context()), archive.ErrOtherBackup)
	m.put("t", 1)
	wantError(t, m.writer.SendChunks(t.Context()), archive.ErrOtherBackup)
	if !slices.Equal(keys, m.keys("")) {
		t.Errorf("the bucket now has %q", m.keys(""))
	}
	other.wantCurrent()
}
