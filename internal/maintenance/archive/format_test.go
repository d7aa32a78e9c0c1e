package archive_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/braidlog/braid/internal/base/vfs"
)

var freeze = flag.String("freeze", "", "write a new fixture to this `file`, for a new version of the objects")

// A fixture is an encrypted backup, with a key that was made for it, and what it has to restore.
type fixture struct {
	Identity     string
	Objects      map[string][]byte
	At           time.Time
	Then, Newest string
}

func TestTheBackupsOfEveryVersionRestore(t *testing.T) {
	if *freeze != "" {
		writeFixture(t, *freeze)
	}
	paths, err := filepath.Glob("testdata/version*/backup.json")
	if len(paths) == 0 {
		t.Fatal("there is no fixture", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		check(t, err)
		var f fixture
		check(t, json.Unmarshal(text, &f))
		w := newWorld(t, 2)
		w.identity, err = age.ParseX25519Identity(f.Identity)
		check(t, err)
		for key, body := range f.Objects {
			w.bucket.Tamper(key, body)
		}
		w.pass(time.Hour)
		w.wantWhole()
		w.wantMoments(moment{f.At, f.Then}, moment{messages: f.Newest})

		m, err := w.restore("", time.Time{})
		check(t, err)
		m.putAndSend("t", 1)
		m.wantCurrent()
		if m.bases() != 2 {
			t.Errorf("%s: the restored store has not gone on from the last base", path)
		}
	}
}

func writeFixture(t *testing.T, path string) {
	w := newWorld(t, 1)
	var err error
	w.identity, err = age.GenerateX25519Identity()
	check(t, err)
	m, early := grown(w)
	text, err := json.MarshalIndent(fixture{w.identity.String(), w.bucket.Objects(), early.at, early.messages, m.moment().messages}, "", "\t")
	check(t, err)
	check(t, os.WriteFile(path, text, 0o644))
}

func TestAStoreOfFormat1IsBackedUpAndGoesOn(t *testing.T) {
	const logDir = "../../../tests/compat/testdata/format1/clean/commitlog"
	w := newWorld(t, 1)
	m := w.emptyMachine()
	check(t, vfs.MakeDir(m.disk, dir+"/commitlog"))
	entries, err := os.ReadDir(logDir)
	check(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(logDir, entry.Name()))
		check(t, err)
		check(t, vfs.WriteFile(m.disk, dir+"/commitlog/"+entry.Name(), data))
	}
	m.sendAll()
	w.pass(m.writer.Report().LastStoredAt.Time().Std().Sub(w.now()) + 10*24*time.Hour) // Some of its times are ahead.
	m.open()
	m.wantCurrent()
	first := m.putAndSend("t", 1)
	m.putAndSend("t", 1)
	m.wantMoments(first)
	m.wantCurrent()
	if m.bases() != 1 {
		t.Errorf("there are %d bases", m.bases())
	}
}
