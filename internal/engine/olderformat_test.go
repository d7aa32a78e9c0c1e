package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/effort"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

var migrationStride = flag.Int("stride", effort.Choose(32, 4), "crash a migration at one step in so many")

const olderMessages = 60

// diskOfFormat1 returns a closed store whose checkpoint has version 1.
func diskOfFormat1(t *testing.T) *simfs.Disk {
	disk := newDisk()
	r := open(t, disk, "/store")
	r.fill(0, olderMessages)
	check(t, r.Close())
	path := checkpoint.Path("/store")
	b, err := vfs.ReadPrefix(disk, path, 1<<20)
	check(t, err)
	b = slices.Delete(b[:len(b)-4], 36, 52) // Format 1 says nothing of expiry.
	binary.LittleEndian.PutUint32(b[8:], 1)
	b = binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
	check(t, vfs.WriteFile(disk, path, b))
	return disk
}

func TestViewsOfFormat1AreRebuiltThroughACrashAtAnyStep(t *testing.T) {
	disk := diskOfFormat1(t)
	var crashes []*simfs.Disk
	disk.Before = func(simfs.Op) error {
		crashes = append(crashes, disk.Kill(), disk.PowerCut())
		return nil
	}
	var logged bytes.Buffer
	var progressed bool
	r := open(t, disk, "/store", func(c *Config) {
		c.CheckpointBytes = 1 << 10 // The rebuild writes and merges files as it goes.
		c.Logger = slog.New(slog.NewTextHandler(&logged, nil))
		c.Progress = func(_, _ int64) { progressed = true }
	})
	disk.Before = nil
	if text := logged.String(); !strings.Contains(text, "level=INFO") || strings.Contains(text, "WARN") || !progressed {
		t.Errorf("the rebuild has shown progress: %t, and has logged: %s", progressed, text)
	}
	if saved, _, err := r.parts.Checkpoint(); err != nil || saved.Outdated {
		t.Errorf("the checkpoint has not been replaced: %v", err)
	}
	for _, crashed := range crashes {
		r := open(t, crashed, "/store", func(c *Config) { c.Logger = slog.New(slog.DiscardHandler) })
		r.wantOffsets(0, olderMessages)
		check(t, r.Close())
	}
}

func TestReadOnlyStoreLeavesViewsOfFormat1Alone(t *testing.T) {
	disk := diskOfFormat1(t)
	before := disk.Files()
	r := open(t, disk, "/store", func(c *Config) { c.ReadOnly = true })
	r.wantOffsets(0, olderMessages)
	check(t, r.Close())
	if !reflect.DeepEqual(disk.Files(), before) {
		t.Error("the files have changed")
	}
}

// Nothing else says that the last message was durable, so its loss would pass for a torn tail.
func TestCheckpointOfFormat1StillSaysHowFarTheLogIsDurable(t *testing.T) {
	disk := diskOfFormat1(t)
	check(t, disk.Remove("/store/"+commitlog.Dir+"/"+commitlog.DurableName))
	for path, b := range disk.Files() {
		if at := bytes.Index(b, message(olderMessages-1).Body); at >= 0 {
			check(t, vfs.WriteFile(disk, path, b[:at]))
		}
	}
	c := Defaults("/store")
	c.FS = disk
	if _, err := Open(c); !errors.Is(err, errs.Damaged) {
		t.Errorf("got %v, want damage", err)
	}
}

// frozenDisk returns a disk with one of the stores that the release of format 1 has written.
func frozenDisk(t *testing.T, state string) *simfs.Disk {
	disk, frozen := newDisk(), os.DirFS("../../tests/compat/testdata/format1/"+state)
	check(t, fs.WalkDir(frozen, ".", func(name string, e fs.DirEntry, err error) error {
		check(t, err)
		to := path.Join("/s", name)
		if e.IsDir() {
			check(t, disk.Mkdir(to))
		} else {
			b, err := fs.ReadFile(frozen, name)
			check(t, err)
			check(t, vfs.WriteFile(disk, to, b))
		}
		return disk.SyncDir(path.Dir(to))
	}))
	return disk
}

// migrate opens a store, sorts it, and describes its messages.
func migrate(t *testing.T, disk *simfs.Disk) (messages []string) {
	r := open(t, disk, "/s", func(c *Config) {
		c.Logger = slog.New(slog.DiscardHandler)
		c.Now = func() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }
	})
	check(t, r.cleaner.Compact(t.Context(), ""))
	check(t, r.views.Load().EachQueue("", func(q commitlog.QueueName) error {
		if q.Internal() {
			return nil
		}
		return r.Read(t.Context(), &query.Range{Queue: q, To: commitlog.EndOffset}, func(m *commitlog.Record) bool {
			messages = append(messages, fmt.Sprintf("%q %d %d %q %q", q, m.Offset, m.StoredAt, m.Key, m.Body))
			return true
		})
	}))
	check(t, r.Close())
	return messages
}

func TestStoresOfFormat1MigrateThroughACrashAtAnyStep(t *testing.T) {
	for first, state := range []string{"crashed", "clean", "erasing", "backup"} {
		disk := frozenDisk(t, state)
		var crashes []*simfs.Disk
		step := first
		disk.Before = func(simfs.Op) error {
			step++
			if step%*migrationStride == 0 {
				crashes = append(crashes, disk.Kill(), disk.PowerCut())
			}
			return nil
		}
		want := migrate(t, disk)
		if len(want) == 0 {
			t.Fatalf("%s has no messages", state)
		}
		for i, crashed := range crashes {
			if got := migrate(t, crashed); !slices.Equal(got, want) {
				t.Fatalf("%s, crash %d: the %d messages differ from the %d without a crash", state, i, len(got), len(want))
			}
		}
	}
}
