package compat

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/clock"
	"github.com/braidlog/braid/internal/view"
)

// A format is a directory of fixtures. Those of a format that has been released never change.
type format string

const (
	format1 format = "testdata/format1"
	format2 format = "testdata/format2"
)

// frozenSums has a digest of each directory of fixtures in the repository.
var frozenSums = map[format]string{
	format1:                          "131859bc6f25c21a792402fa9df17cf0e48fcf835fd04aeed2e6a841e8edcabc",
	format2:                          "2b77bbbed2ac3e1d14c7e9c23204b94ea88a34abd73b6a93d8aa8c4ef06439e6",
	"../../cluster/testdata/format1": "0c480833b046fd00cfc374e29f97cbfadede3245fd8685219eb3ea5cd89114d6",
	"../../cluster/testdata/format2": "d86399066a62673f1eb89bf480388d793b7e138fb066b6043d7c75491a6555d0",
	"../../internal/maintenance/archive/testdata/version1": "7a37b862a2ec49cd9da0ede033fdbf8e4e5141e11da9ae853e6bfec158b02671",
}

func inEachFormat(t *testing.T, test func(*testing.T, format)) {
	for _, f := range []format{format1, format2} {
		t.Run(filepath.Base(string(f)), func(t *testing.T) { test(t, f) })
	}
}

// answersOf says whose answers each state of the store has to give.
var answersOf = map[string]string{"clean": "clean", "crashed": "crashed", "erasing": "clean", "repairing": "clean", "backup": "clean"}

func (f format) readText(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(string(f), name))
	check(t, err)
	return string(text)
}

func filesOf(t *testing.T, dir string) (paths []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestFixturesAreAsTheyWereFrozen(t *testing.T) {
	for f, want := range frozenSums {
		sum := sha256.New()
		for _, path := range filesOf(t, string(f)) {
			sum.Write(fmt.Appendf(nil, "%s %q\n", path, f.readText(t, path)))
		}
		if got := fmt.Sprintf("%x", sum.Sum(nil)); got != want {
			t.Errorf("the files in %s have changed: their sum is %s", f, got)
		}
	}
}

func TestFixturesHaveEveryKindOfRecordAndFile(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f format) {
		for _, state := range []string{"clean", "crashed"} {
			dir, seen := filepath.Join(string(f), state), map[string]bool{}
			for _, path := range filesOf(t, dir) {
				directory, name := filepath.Split(path)
				if seen[directory], seen[name] = true, true; directory == commitlog.Dir+"/" && commitlog.IsSegmentName(name) {
					sorted := strings.Contains(name, "-of-")
					seen[fmt.Sprint("packed: ", strings.Contains(name, "-"))] = !sorted || seen["packed: true"]
					seen["sorted"] = seen["sorted"] || sorted
					check(t, commitlog.WalkFile(vfs.OS{}, filepath.Join(dir, path), commitlog.Visitor{
						Record: func(r *commitlog.Record) error {
							seen[r.Kind.String()], seen["compressed"] = true, seen["compressed"] || r.Compressed
							return nil
						},
						Flaw: func(commitlog.Flaw) error {
							seen["torn tail"] = true
							return nil
						},
					}))
				}
			}
			if f == format2 {
				_, err := clock.Load(vfs.OS{}, dir)
				check(t, err)
			}
			want := []string{"packed: true", "packed: false", "compressed", "checkpoint", "LOCK", "RESERVE", "last-repair", "damaged/",
				"settings/", "compaction/", "consumequeue/", "timeindex/", "indexfile/", "cursors/", "schedule/", "deadlines/"}
			firstKind, lastKind := commitlog.Kind(1), commitlog.KindEpoch
			if f == format2 { // which writes no witness
				firstKind, lastKind = 2, commitlog.KindRetire
				want = append(want, "durable", "clock", "timelines/", "retired/", "keyorder/", "expiries/", "sorted")
			}
			for kind := firstKind; kind <= lastKind; kind++ {
				want = append(want, kind.String())
			}
			if state == "crashed" {
				want = append(want, "torn tail", "checkpoint"+vfs.TempSuffix)
			}
			if missing := slices.DeleteFunc(want, func(what string) bool { return seen[what] }); len(missing) > 0 {
				t.Errorf("the %s store lacks %q", state, missing)
			}
		}
	})
}

// A preparation does something to a copy of a fixture, and returns the directory to ask.
type preparation func(t *testing.T, dir string) string

func asItIs(_ *testing.T, dir string) string { return dir }

func logAlone(t *testing.T, dir string) string {
	alone := t.TempDir()
	check(t, os.Rename(filepath.Join(dir, commitlog.Dir), filepath.Join(alone, commitlog.Dir)))
	return alone
}

func compacted(t *testing.T, dir string) string {
	s, err := braid.Open(dir, braid.Options{})
	check(t, err)
	check(t, errors.Join(s.Compact(t.Context(), ""), s.Close()))
	return dir
}

func backedUp(t *testing.T, dir string) string {
	dest := t.TempDir()
	_, err := braid.Backup(t.Context(), dir, dest, braid.Options{})
	check(t, err)
	return dest
}

func restored(t *testing.T, dir string) string {
	dest := t.TempDir()
	_, err := braid.Restore(t.Context(), dir, dest, time.Time{}, braid.Options{})
	check(t, err)
	return dest
}

func (f format) copyOf(t *testing.T, state string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(filepath.Join(string(f), state))))
	return dir
}

func TestFixturesGiveTheirAnswers(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f format) {
		for state, answers := range answersOf {
			for name, prepare := range map[string]preparation{
				"as it is": asItIs, "from the log alone": logAlone, "compacted": compacted, "backed up": backedUp, "restored": restored,
			} {
				t.Run(state+"/"+name, func(t *testing.T) {
					dir := f.copyOf(t, state)
					if state == "repairing" {
						f.finishRepair(t, dir)
					}
					f.wantAnswers(t, prepare(t, dir), answers)
				})
			}
		}
	})
}

func (f format) finishRepair(t *testing.T, dir string) {
	if _, err := braid.Open(dir, braid.Options{}); !errors.Is(err, braid.ErrDamaged) || !strings.Contains(err.Error(), "repair") {
		t.Fatalf("Open in the middle of a repair: %v", err)
	}
	report, err := braid.Repair(t.Context(), dir, braid.Options{})
	if check(t, err); len(report.Damage) != 1 || !strings.Contains(f.readText(t, "repairing/damaged/report-undelivered.json"), report.Damage[0].Reason) {
		t.Errorf("the report is not that of the first attempt: %+v", report)
	}
}

func TestAFrozenBackupTakesAnIncrement(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f format) {
		dest := f.copyOf(t, "backup")
		report, err := braid.Backup(t.Context(), f.copyOf(t, "crashed"), dest, braid.Options{})
		if check(t, err); report.CopiedBytes >= report.Bytes {
			t.Errorf("it was copied in full: %+v", report)
		}
		f.wantAnswers(t, dest, "crashed")
	})
}

// wantFormat opens a store, and compares the format that its statistics give.
func wantFormat(t *testing.T, dir string, o braid.Options, want format) {
	t.Helper()
	s, err := braid.Open(dir, o)
	check(t, err)
	stats, err := s.Stats(t.Context())
	check(t, errors.Join(err, s.Close()))
	if got := format(fmt.Sprint("testdata/format", stats.FormatVersion)); got != want {
		t.Errorf("read-only %t: got %s, want %s", o.ReadOnly, got, want)
	}
}

func TestStatsGiveTheFormatOfTheFiles(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f format) {
		dir := f.copyOf(t, "clean")
		wantFormat(t, dir, braid.Options{ReadOnly: true}, f)
		wantFormat(t, dir, braid.Options{}, format2)
		wantFormat(t, dir, braid.Options{ReadOnly: true}, format2)
	})
}

func TestStatsGiveTheFormatWithoutACheckpoint(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f format) {
		dir := f.copyOf(t, "clean")
		check(t, os.Remove(filepath.Join(dir, "checkpoint")))
		wantFormat(t, dir, braid.Options{ReadOnly: true}, f)
	})
}

// A migration on a full disk leaves the old checkpoint, and may append all the same.
func TestStatsGiveTheFormatOfASegmentNewerThanTheCheckpoint(t *testing.T) {
	dir := format1.copyOf(t, "clean")
	s, err := braid.Open(dir, braid.Options{})
	check(t, err)
	_, err = s.Queue("chat", "new").Append(t.Context(), braid.Message{Body: []byte("in format 2")})
	check(t, errors.Join(err, s.Close()))
	old := format1.readText(t, "clean/checkpoint")
	check(t, os.WriteFile(filepath.Join(dir, "checkpoint"), []byte(old), 0o600))
	wantFormat(t, dir, braid.Options{ReadOnly: true}, format2)
}

func TestAFrozenErasureIsTakenUp(t *testing.T) {
	inEachFormat(t, func(t *testing.T, f format) {
		s, err := braid.Open(f.copyOf(t, "erasing"), braid.Options{ReadOnly: true})
		check(t, err)
		stats, err := s.Stats(t.Context())
		if check(t, errors.Join(err, s.Close())); !stats.Erasing {
			t.Error("the store does not know of it")
		}
	})
}

func (f format) wantAnswers(t *testing.T, dir, answers string) {
	token := braid.Token(strings.TrimSpace(f.readText(t, "token.txt")))
	for _, readOnly := range []bool{true, false} {
		var logged bytes.Buffer
		opts := braid.Options{ReadOnly: readOnly, Logger: slog.New(slog.NewTextHandler(&logged, nil))}
		_, err := braid.Verify(t.Context(), dir, opts)
		check(t, err)
		s, err := braid.Open(dir, opts)
		check(t, err)
		if f.wantText(t, answers+"-queries.txt", queries(t, s, token)); !readOnly {
			f.wantText(t, answers+"-writes.txt", writes(t, s))
		}
		if f == format1 {
			wantFormat1Inbox(t, s, token)
		} else {
			f.wantText(t, "inbox.txt", inbox(t, s, f))
		}
		check(t, s.Close())
		for line := range strings.Lines(logged.String()) { // as it would, if it had to rebuild a view that it could not read
			// Once a fixture is over 30 days old, the store takes the time since for a leap of the clock.
			expected := []string{"torn tail", "the clock has leapt", "the clock leapt forward earlier"}
			if f != format2 && strings.Contains(line, "level=INFO") {
				expected = append(expected, view.ErrOlderFormat.Error())
			}
			if !slices.ContainsFunc(expected, func(words string) bool { return strings.Contains(line, words) }) {
				t.Errorf("the store has logged: %s", line)
			}
		}
	}
	_, err := braid.Verify(t.Context(), dir, braid.Options{})
	check(t, err)
}

// wantFormat1Inbox checks that cursors and keys from before there were inboxes are listed, and that a token from then
// resets.
func wantFormat1Inbox(t *testing.T, s *braid.Store, token braid.Token) {
	w := &transcript{t: t, ctx: t.Context(), s: s}
	in := s.Topic("chat").Inbox("alice")
	if listed := all(w, in.List(w.ctx)); len(listed) != 1 || listed[0].Queue != "alice:bob" {
		t.Errorf("the inbox has %+v", listed)
	}
	changes, err := in.Changes(w.ctx, token, 100)
	if err != nil || len(changes.List) != 1 || changes.List[0].Kind != braid.ChangeReset {
		t.Errorf("the changes since the token are %+v, %v", changes, err)
	}
	if keys := placesOf(all(w, s.Queue("state", "0").Keys(w.ctx))); !slices.Equal(keys, []string{"0#3", "0#1"}) {
		t.Errorf("the keys are at %s", keys)
	}
}

func (f format) wantText(t *testing.T, name, text string) {
	t.Helper()
	got, want := strings.Split(text, "\n"), strings.Split(f.readText(t, name), "\n")
	for i := range min(len(got), len(want)) { // each ends with an empty line, and has no other
		if got[i] != want[i] {
			t.Errorf("%s, line %d:\n got %s\nwant %s", name, i+1, got[i], want[i])
			return
		}
	}
}
