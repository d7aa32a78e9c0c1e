package archive_test

import (
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/maintenance/archive"
	"github.com/braidlog/braid/internal/testkit/buckettest"
)

// follow takes a follower's steps, as its goroutines do once in each interval.
func (m *machine) follow(f *archive.Follower) {
	m.t.Helper()
	check(m.t, m.writer.OpenSegments())
	check(m.t, f.Tick(m.t.Context()))
	f.Tend(m.t.Context())
}

func (m *machine) stats() braid.Stats {
	stats, err := m.Stats(m.t.Context())
	check(m.t, err)
	return stats
}

func TestATickMakesOneRequestIfTheStoreIsBusyAndNoneIfItIsIdle(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	f := archive.NewFollower(m.writer)
	m.follow(f)
	m.bucket.TakeRequests()
	for range 20 {
		m.put("t", 5)
		m.follow(f)
	}
	// A chunk ends with its segment, so a tick in which the log has rolled makes two.
	if requests := m.bucket.TakeRequests(); len(requests) != 20+m.stats().Segments-1 {
		t.Errorf("20 ticks and %d segments took the requests %v", m.stats().Segments, requests)
	}
	m.reopen()
	m.compact() // which rolls the log and rewrites all of it, and adds no record
	for range 50 {
		m.pass(time.Second)
		m.follow(f)
	}
	if requests := m.bucket.TakeRequests(); len(requests) != 0 || m.removedButOpen() != 0 {
		t.Errorf("an idle store took the requests %v, and keeps %d files", requests, m.removedButOpen())
	}
	for range 3 {
		m.pass(time.Hour)
		m.follow(f)
	}
	if requests := m.bucket.TakeRequests(); len(requests) != 3 || requests[2].Verb != buckettest.List {
		t.Errorf("three idle hours took the requests %v", requests)
	}
	m.put("t", 1)
	m.follow(f)
	m.wantCurrent()
}

func TestSortedFilesAreNotSentAgainAtEachTier(t *testing.T) {
	m := newWorld(t, 1).emptyMachine()
	m.slack = 4000
	m.open()
	m.send()
	var rewritten int64
	seen := map[string]bool{}
	for range 70 {
		m.put("t", 40)
		m.send()
		m.sort(func() {
			m.sendAll()
			for path, data := range m.disk.Files() {
				if strings.Contains(path, ".sorted") && !seen[path] {
					seen[path] = true
					rewritten += int64(len(data))
				}
			}
		})
	}
	var pieces, chunks int64
	for _, r := range m.bucket.TakeRequests() {
		if strings.HasPrefix(r.Key, "piece/") {
			pieces += int64(r.Bytes)
		}
		if strings.HasPrefix(r.Key, "log/") {
			chunks += int64(r.Bytes)
		}
	}
	stats := m.stats()
	t.Logf("appended %d, rewritten %d, left %d; sent %d in chunks and %d in pieces",
		stats.Written, rewritten, stats.LogBytes, chunks, pieces)
	if pieces > 3*stats.LogBytes/2 || rewritten < 3*pieces/2 || chunks > int64(stats.Written)*11/10 {
		t.Error("too much was sent, or too little rewritten")
	}
	m.wantCurrent()
}

func TestABaseSendsOnlyTheFilesThatHaveChanged(t *testing.T) {
	m := newWorld(t, 1).emptyMachine()
	m.open()
	m.put("t", 400)
	m.put("secret", 1)
	m.send()
	pieces := len(m.keys("piece/"))
	m.bucket.TakeRequests()
	m.erase("secret")
	m.send()
	if requests := m.bucket.TakeRequests(); m.bases() != 2 || len(requests) > pieces/2 {
		t.Errorf("after %d pieces, the next base took %v", pieces, requests)
	}
	m.wantCurrent()
}

func TestAnOutageShowsInTheHealthAndKeepsFewFilesForAShortTime(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	if m.stats().Backup != nil {
		t.Fatal("a store that nothing follows has a backup's status")
	}
	f := archive.NewFollower(m.writer)
	m.put("t", 1)
	m.follow(f)
	m.pass(time.Hour)
	if stats := m.stats(); stats.Health != nil || *stats.Backup != (braid.BackupStats{}) {
		t.Fatalf("the health is %v, and the backup %+v", stats.Health, stats.Backup)
	}

	m.goDown()
	m.put("t", 1)
	began := m.now()
	m.pace = time.Millisecond
	m.put("t", 400)
	m.follow(f)
	m.compact()
	stats := m.stats()
	if b := stats.Backup; stats.Health == nil || !b.Failing || b.Lag != m.now().Sub(began) || !strings.Contains(b.LastError, "unavailable") {
		t.Fatalf("the health is %v, and the backup %+v", stats.Health, b)
	}
	if n := m.removedButOpen(); n != 4 {
		t.Errorf("%d removed files are open", n)
	}
	m.bucket.TakeRequests()
	for range 100 {
		m.pass(time.Second)
		m.follow(f)
	}
	if n, requests := m.removedButOpen(), len(m.bucket.TakeRequests()); n != 0 || requests > 50 {
		t.Errorf("after 100 s and %d requests, %d removed files are open", requests, n)
	}

	m.comeUp()
	m.pass(time.Hour)
	m.follow(f)
	stats = m.stats()
	if b := stats.Backup; stats.Health != nil || b.Failing || b.Lag != 0 || b.LastError == "" || b.LastErrorAt.IsZero() {
		t.Errorf("the health is %v, and the backup %+v", stats.Health, b)
	}
	m.wantCurrent()
}

func TestTheLagGrowsIfTheFollowerHasDied(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	m.follow(archive.NewFollower(m.writer))
	m.pass(time.Hour)
	m.put("t", 3)
	if stats := m.stats(); stats.Health != nil || stats.Backup.Lag != 4*time.Second {
		t.Errorf("the health is %v, and the backup %+v", stats.Health, stats.Backup)
	}
	m.pass(time.Minute)
	if stats := m.stats(); stats.Health == nil || stats.Backup.Failing {
		t.Errorf("the health is %v, and the backup %+v", stats.Health, stats.Backup)
	}
}

func TestABaseThatCannotBeSentLetsGoOfItsFiles(t *testing.T) {
	m := newWorld(t, 1).emptyMachine()
	m.open()
	m.put("t", 300)
	f := archive.NewFollower(m.backup())
	check(t, f.Tick(t.Context()))
	m.goDown()
	m.compact()
	for range 70 {
		m.pass(time.Second)
		m.follow(f)
	}
	if n := m.removedButOpen(); n != 0 {
		t.Errorf("%d removed files are open", n)
	}
	m.comeUp()
	m.pass(time.Minute)
	m.follow(f)
	m.wantCurrent()
}

func TestAFollowerClearsTheFailureOfASecondThatWasRefused(t *testing.T) {
	m := newWorld(t, 1).newMachine()
	first := archive.NewFollower(m.backup())
	m.follow(first)

	c := m.writerConfig()
	c.Bucket = newWorld(t, 2).newMachine().bucket
	wantError(t, archive.NewFollower(m.newWriter(c)).Tick(t.Context()), archive.ErrOtherBackup)
	m.follow(first)
	if health := m.stats().Health; health != nil {
		t.Errorf("the store is unhealthy: %v", health)
	}
}
