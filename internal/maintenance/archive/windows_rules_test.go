package archive_test

import (
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/maintenance/archive"
	"github.com/braidlog/braid/internal/testkit/buckettest"
)

// newWindowsMachine returns one whose disk removes no open file, with a store of several segments and no backup.
func newWindowsMachine(t *testing.T) *machine {
	m := newWorld(t, 1).emptyMachine()
	m.disk.KeepsOpenFiles = true
	m.disk.MapsOnlyToRead = true
	m.open()
	m.put("secret", 30)
	m.put("t", 30)
	return m
}

// eraseDuring erases a topic while the bucket has yet to answer a request, and reports whether it came to that.
func (m *machine) eraseDuring(request int) (erased func() bool) {
	m.bucket.SetFault(func(buckettest.Request) (none buckettest.Fault) {
		request--
		if request == 0 {
			m.erase("secret")
		}
		return none
	})
	return func() bool { return request <= 0 }
}

func TestEraseWorksDuringEachRequestWhereOpenFilesCannotBeRemoved(t *testing.T) {
	for name, send := range map[string]func(*machine){
		"once": (*machine).sendAll,
		"following": func(m *machine) {
			f := archive.NewFollower(m.backup())
			for range 3 {
				m.pass(time.Second)
				m.follow(f)
				if backup := m.stats().Backup; backup.Failing {
					m.t.Fatalf("the backup fails: %s", backup.LastError)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			for request := 1; ; request++ {
				m := newWindowsMachine(t)
				erased := m.eraseDuring(request)
				send(m)
				if !erased() {
					return
				}
				if m.bases() == 0 {
					t.Fatalf("no base is complete after an erasure during request %d", request)
				}
				send(m)
				m.wantCurrent()
			}
		})
	}
}

func TestABaseTakesNoPieceFromALogThatHasReplacedItsOwn(t *testing.T) {
	m := newWindowsMachine(t)
	m.closeStore()
	other := m.copy()
	m.open()
	// The logs stay equally long, so that every record of either passes its check.
	for _, writer := range []*machine{m, other} {
		m.pass(time.Second)
		_, err := writer.Queue("t", "q").Append(t.Context(), braid.Message{Body: []byte("last")})
		check(t, err)
	}
	other.closeStore()
	check(t, m.backup().SendChunks(t.Context()))

	m.closeStore()
	for path, contents := range other.disk.Files() {
		check(t, vfs.WriteFile(m.disk, path, contents))
	}
	m.open()
	if err := m.backup().SendBase(t.Context()); err == nil || m.bases() > 0 {
		t.Fatalf("the base has been completed from another log's files: %v", err)
	}
	m.sendAll()
	check(t, m.tryMoment(m.spans()[0].History, moment{messages: m.moment().messages}))
}
