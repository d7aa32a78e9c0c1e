package integration_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

// A backedUp is an open store of small segments, and the directory for its backups.
type backedUp struct {
	*testStore
	dest string
}

// newBackedUp stores so many large messages in t/q, three to a segment, and backs them up.
func newBackedUp(t *testing.T, messages int) *backedUp {
	b := &backedUp{newStore(t, async), newPath(t)}
	b.useSmallSegments()
	b.grow(messages)
	b.backUp()
	return b
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "new", "directory") }

func (b *backedUp) grow(messages int) {
	for i := range messages {
		b.put("t", "q", bulky(i, 300*kib))
	}
}

// backUp takes a backup, which must hold what the store does.
func (b *backedUp) backUp() braid.CopyReport {
	b.t.Helper()
	report := must(braid.Backup(b.t.Context(), b.dir, b.dest, durable))(b.t)
	wantStore(b.t, "the backup", b.dest, b.records())
	return report
}

func (b *backedUp) records() []braid.Record { return readAll(b.t, b.Queue("t", "q")) }

// wantStore checks that a directory holds a sound store with these records in t/q, and writes nothing.
func wantStore(t *testing.T, what, dir string, want []braid.Record) {
	t.Helper()
	must(braid.Verify(t.Context(), dir, durable))(t)
	s := must(braid.Open(dir, readOnly))(t)
	defer func() { check(t, s.Close()) }()
	wantRecords(t, what, readAll(t, s.Queue("t", "q")), want)
}

// wantUntouched checks that fn changes no file below a directory, other than by taking the lock.
func wantUntouched(t *testing.T, dir string, fn func()) {
	t.Helper()
	files := func() map[string]fileState {
		states := survey(t, dir)
		for path, state := range states {
			if state.IsDir {
				states[path] = fileState{IsDir: true}
			} else if filepath.Base(path) == "LOCK" {
				delete(states, path)
			}
		}
		return states
	}
	before := files()
	fn()
	wantEqual(t, "the files of "+dir, files(), before)
}

func TestBackupCopiesOnlyWhatHasChanged(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 0)
	b.grow(10)
	first := b.backUp()
	if first.Segments != 4 || first.CopiedBytes < 10*300*kib || first.CopiedBytes > first.Bytes {
		t.Errorf("the first backup is %+v", first)
	}
	oldest := must(os.Stat(segmentPaths(t, b.dest)[0]))(t)
	wantAtMost(t, "bytes copied with nothing new", b.backUp().CopiedBytes, 310*kib) // the last segment

	b.grow(3)
	next := b.backUp()
	if next.Segments != 5 || next.CopiedBytes < 4*300*kib || next.CopiedBytes > 4*310*kib || next.Bytes < 13*300*kib {
		t.Errorf("after three more messages, the backup is %+v", next)
	}
	wantEqual(t, "the last stored time", next.LastStoredAt, b.records()[12].StoredAt)
	wantEqual(t, "the oldest segment is the same file", os.SameFile(oldest, must(os.Stat(segmentPaths(t, b.dest)[0]))(t)), true)
}

func TestBackupBringsTheIndexesAndLeavesTheSourceAlone(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 4)
	want := b.records()
	check(t, b.Close())
	var done, total int64
	wantUntouched(t, b.dir, func() {
		must(braid.Backup(t.Context(), b.dir, b.dest, braid.Options{Progress: func(d, all int64) { done, total = d, all }}))(t)
	})
	wantStore(t, "the backup", b.dest, want)
	stats := openStore(t, b.dest, readOnly).stats()
	wantEqual(t, "where replay starts", stats.Checkpointed, stats.Written)
	wantEqual(t, "the last progress", []int64{done, total}, []int64{stats.LogBytes, stats.LogBytes})
}

func TestErasedBytesLeaveTheNextBackup(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 4)
	b.put("t", "q", keyed("secret key", "secret body"))
	b.grow(4)
	b.reopen()
	before := b.backUp()
	wantEqual(t, "secrets in the backup", len(filesWith(t, b.dest, "secret")), 2)

	must(b.DeleteKey(t.Context(), "t", []byte("secret key")))(t)
	check(t, b.Queue("t", "q").DeleteBefore(t.Context(), 3))
	check(t, b.Erase(t.Context()))
	wantAtMost(t, "the backup after cleaning", b.backUp().Bytes, before.Bytes-800*kib)
	wantEqual(t, "files with the secret", filesWith(t, b.dest, "secret"), nil)
	wantAtMost(t, "bytes copied of cleaned segments that it has", b.backUp().CopiedBytes, kib)
}

func TestBackupMendsARottenEarlierOne(t *testing.T) {
	t.Parallel()
	for name, rot := range map[string]func(t *testing.T, dest string, segments []string){
		"a sealed segment":   func(t *testing.T, _ string, s []string) { flipBit(t, s[1], 400*kib) },
		"a header":           func(t *testing.T, _ string, s []string) { flipBit(t, s[0], 20) },
		"the last segment":   func(t *testing.T, _ string, s []string) { flipBit(t, s[2], 100*kib) },
		"a short segment":    func(t *testing.T, _ string, s []string) { check(t, os.Truncate(s[1], kib)) },
		"a missing segment":  func(t *testing.T, _ string, s []string) { check(t, os.Remove(s[1])) },
		"a missing last one": func(t *testing.T, _ string, s []string) { check(t, os.Remove(s[2])) },
		"the checkpoint":     func(t *testing.T, dest string, _ []string) { flipBit(t, filepath.Join(dest, "checkpoint"), 40) },
		"an index": func(t *testing.T, dest string, _ []string) {
			flipBit(t, must(filepath.Glob(filepath.Join(dest, "consumequeue", "*")))(t)[0], 50)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBackedUp(t, 7)
			b.reopen()
			b.backUp()
			rot(t, b.dest, segmentPaths(t, b.dest))
			_, err := braid.Verify(t.Context(), b.dest, durable)
			wantError(t, "the rotten backup", err, braid.ErrDamaged)
			b.backUp()
		})
	}
}

func TestBackupWarnsOfRot(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 4)
	flipBit(t, segmentPaths(t, b.dest)[0], 400*kib)
	var log strings.Builder
	must(braid.Backup(t.Context(), b.dir, b.dest, braid.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}))(t)
	wantEqual(t, "warnings", strings.Count(log.String(), "earlier backup was damaged"), 1)
}

func TestDamagedSourceLeavesTheEarlierBackup(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(t *testing.T, segments []string){
		"a new segment":     func(t *testing.T, s []string) { flipBit(t, s[2], 400*kib) },
		"the last segment":  func(t *testing.T, s []string) { flipBit(t, s[3], 100*kib) },
		"a missing segment": func(t *testing.T, s []string) { check(t, os.Remove(s[2])) },
		"a short segment":   func(t *testing.T, s []string) { check(t, os.Truncate(s[2], 400*kib)) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBackedUp(t, 4)
			earlier := b.records()
			b.grow(6)
			check(t, b.Close())
			harm(t, segmentPaths(t, b.dir))
			wantUntouched(t, b.dest, func() {
				wantError(t, "Backup", errorOf(braid.Backup(t.Context(), b.dir, b.dest, durable)), braid.ErrDamaged, filepath.Join(b.dir, "commitlog"))
			})
			wantStore(t, "the earlier backup", b.dest, earlier)
		})
	}
}

func TestBackupKeepsItsGoodCopyOfASegmentThatRotsInTheSource(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 4)
	want := b.records()
	check(t, b.Close())
	flipBit(t, segmentPaths(t, b.dir)[0], 400*kib)
	must(braid.Backup(t.Context(), b.dir, b.dest, durable))(t)
	wantStore(t, "the backup", b.dest, want)
}

func TestBackupThatWasOnlyOpenedIsStillOne(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 4)
	opened := openStore(t, b.dest, durable)
	wantError(t, "while it is open", errorOf(braid.Backup(t.Context(), b.dir, b.dest, durable)), braid.ErrLocked)
	check(t, opened.Close())
	b.grow(1)
	wantAtMost(t, "bytes copied", b.backUp().CopiedBytes, 2*310*kib)
}

func TestBackupOfACrashedStore(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 4)
	want := b.records()
	check(t, b.Sync(t.Context()))
	b.put("t", "q", text("torn"))
	crashed := filepath.Join(t.TempDir(), "crashed")
	check(t, os.CopyFS(filepath.Join(crashed, "commitlog"), os.DirFS(filepath.Join(b.dir, "commitlog"))))
	last := segmentPaths(t, crashed)[1]
	data := must(os.ReadFile(last))(t)
	clear(data[strings.LastIndex(string(data), "torn"):])
	check(t, os.WriteFile(last, data, 0o600))

	wantUntouched(t, crashed, func() { must(braid.Backup(t.Context(), crashed, b.dest, durable))(t) })
	wantStore(t, "the backup", b.dest, want)
	recovered := &backedUp{openStore(t, crashed, async), b.dest}
	recovered.grow(1)
	recovered.backUp()
}

func TestBackupAndRestoreOfAnEmptyStore(t *testing.T) {
	t.Parallel()
	b := &backedUp{newStore(t, durable), t.TempDir()}
	for range 2 {
		if report := b.backUp(); report.Segments != 1 || !report.LastStoredAt.IsZero() {
			t.Errorf("the backup is %+v", report)
		}
	}
	wantEqual(t, "the first offset", restored(t, b.dest, time.Time{}).put("t", "q", text("a")).Offset, 0)
	b.grow(1)
	b.backUp()
}

func TestCancelledCopies(t *testing.T) {
	t.Parallel()
	b := newBackedUp(t, 4)
	earlier := b.records()
	b.grow(6)
	check(t, b.Sync(t.Context()))
	cancelled := func(atOnce bool) (context.Context, braid.Options) {
		ctx, cancel := context.WithCancel(t.Context())
		if atOnce {
			cancel()
		}
		return ctx, braid.Options{Progress: func(int64, int64) { cancel() }}
	}
	dir := newPath(t)
	for _, atOnce := range []bool{true, false} {
		ctx, opts := cancelled(atOnce)
		wantUntouched(t, b.dest, func() { wantError(t, "Backup", errorOf(braid.Backup(ctx, b.dir, b.dest, opts)), context.Canceled) })
		wantStore(t, "the earlier backup", b.dest, earlier)

		ctx, opts = cancelled(atOnce)
		wantError(t, "Restore", errorOf(braid.Restore(ctx, b.dest, dir, time.Time{}, opts)), context.Canceled)
		wantError(t, "what Restore leaves", tryOpen(dir, readOnly), braid.ErrNotStore)
	}
	must(braid.Restore(t.Context(), b.dest, dir, time.Time{}, durable))(t)
	wantStore(t, "the restored store", dir, earlier)
	b.backUp()
}
