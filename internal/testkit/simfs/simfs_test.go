package simfs_test

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

const (
	pageBytes = 16
	cuts      = 500
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pages returns a page of each letter.
func pages(letters string) (b []byte) {
	for _, letter := range []byte(letters) {
		b = append(b, bytes.Repeat([]byte{letter}, pageBytes)...)
	}
	return b
}

// withFile returns a disk whose one file durably holds some pages.
func withFile(t *testing.T, letters string) (*simfs.Disk, vfs.File) {
	disk := simfs.New(1, pageBytes)
	must(t, vfs.WriteFile(disk, "/f", pages(letters)))
	f, err := disk.Open("/f", vfs.ReadWrite)
	must(t, err)
	return disk, f
}

func write(t *testing.T, f vfs.File, page int64, letters string) {
	_, err := f.WriteAt(pages(letters), page*pageBytes)
	must(t, err)
}

// outcomes returns all that many power cuts leave of the file: a letter a page, and ? for a torn one.
func outcomes(disk *simfs.Disk) []string {
	seen := map[string]bool{}
	for range cuts {
		var letters []byte
		for page := range slices.Chunk(disk.PowerCut().Files()["/f"], pageBytes) {
			if letters = append(letters, page[0]); bytes.Count(page, page[:1]) != len(page) {
				letters[len(letters)-1] = '?'
			}
		}
		seen[string(letters)] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func mustLeave(t *testing.T, disk *simfs.Disk, want ...string) {
	t.Helper()
	if got := outcomes(disk); !slices.Equal(got, want) {
		t.Errorf("power cuts leave %q, want %q", got, want)
	}
}

func TestPowerCutKeepsSyncedPagesAndAnySubsetOfOthers(t *testing.T) {
	for name, overwrite := range map[string]func(*testing.T, vfs.File){
		"written": func(t *testing.T, f vfs.File) { write(t, f, 1, "XY") },
		"mapped": func(t *testing.T, f vfs.File) {
			m, err := f.Map(3*pageBytes, vfs.ReadWrite)
			must(t, err)
			copy(m.Bytes()[pageBytes:], pages("XY"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk, f := withFile(t, "abc")
			overwrite(t, f)
			all := []string{"a??", "a?Y", "a?c", "aX?", "aXY", "aXc", "ab?", "abY", "abc"}
			mustLeave(t, disk, all...)

			killed := disk.Kill()
			if got := killed.Files()["/f"]; !bytes.Equal(got, pages("aXY")) {
				t.Errorf("a kill leaves %q", got)
			}
			must(t, f.Sync())
			mustLeave(t, disk, "aXY")
			mustLeave(t, killed, all...) // a kill makes nothing durable
		})
	}
}

func TestTruncationNeedsASync(t *testing.T) {
	disk, f := withFile(t, "abc")
	must(t, f.Truncate(pageBytes))
	mustLeave(t, disk, "a", "abc")
	must(t, f.Sync())
	mustLeave(t, disk, "a")
}

func TestWriteBackMayLeaveAStateInBetween(t *testing.T) {
	disk, f := withFile(t, "a")
	write(t, f, 0, "b")
	for range 50 {
		disk.WriteBack()
	}
	write(t, f, 0, "c")
	mustLeave(t, disk, "?", "b", "c")
}

func TestNamesNeedASyncOfTheirDirectory(t *testing.T) {
	disk, _ := withFile(t, "a")
	f, err := disk.Create("/new")
	must(t, err)
	must(t, errors.Join(f.Sync(), disk.Rename("/f", "/moved")))
	listings := func() []string {
		seen := map[string]bool{}
		for range cuts {
			names, err := disk.PowerCut().List("/")
			must(t, err)
			seen[strings.Join(names, " ")] = true
		}
		return slices.Sorted(maps.Keys(seen))
	}
	if got, want := listings(), []string{"f", "f new", "moved", "moved new"}; !slices.Equal(got, want) {
		t.Errorf("before SyncDir: got %q, want %q", got, want)
	}
	must(t, disk.SyncDir("/"))
	if got, want := listings(), []string{"moved new"}; !slices.Equal(got, want) {
		t.Errorf("after SyncDir: got %q, want %q", got, want)
	}
}

func TestFailedSyncDropsPagesUntilTheyAreWrittenAgain(t *testing.T) {
	older, newer := strings.Repeat("a", 20), strings.Repeat("b", 20)
	disk, f := withFile(t, older)
	write(t, f, 0, newer)
	disk.Before = func(simfs.Op) error { return errors.New("injected") }
	if err := f.Sync(); !errors.Is(err, vfs.ErrSync) {
		t.Fatalf("got %v, want %v", err, vfs.ErrSync)
	}
	disk.Before = nil
	must(t, f.Sync())
	if got := outcomes(disk); len(got) != 1 || got[0] == newer || !bytes.Equal(disk.Files()["/f"], pages(newer)) {
		t.Errorf("after a second sync, power cuts leave %q and the process reads %q", got, disk.Files()["/f"])
	}
	write(t, f, 0, newer)
	must(t, f.Sync())
	mustLeave(t, disk, newer)
}

func TestSameSeedSameCrash(t *testing.T) {
	crash := func() map[string][]byte {
		disk := simfs.New(7, pageBytes)
		for _, name := range strings.Split("abcdefgh", "") {
			f, err := disk.Create("/" + name)
			must(t, err)
			write(t, f, 0, "wxyz")
		}
		disk.WriteBack()
		return disk.Kill().PowerCutKeeping(0.5).Files()
	}
	if first, second := crash(), crash(); !reflect.DeepEqual(first, second) {
		t.Errorf("got %q, and then %q", first, second)
	}
}

func TestFullDiskTakesWhatFits(t *testing.T) {
	disk, f := withFile(t, "a")
	disk.Capacity = 2 * pageBytes
	if n, err := f.WriteAt(pages("xyz"), 0); n != 2*pageBytes || !errors.Is(err, errs.NoSpace) {
		t.Errorf("got %d, %v", n, err)
	}
	write(t, f, 0, "bc") // in place, which takes no space
}

func TestMappedFileMayBeKeptFromRemoval(t *testing.T) {
	disk, f := withFile(t, "a")
	disk.KeepsOpenFiles = true
	m, err := f.Map(pageBytes, vfs.ReadOnly)
	must(t, errors.Join(err, f.Close()))
	if disk.Remove("/f") == nil || disk.Rename("/f", "/g") == nil {
		t.Error("a mapped file was moved")
	}
	if err := vfs.WriteFile(disk, "/f", nil); !errors.Is(err, vfs.ErrInUse) {
		t.Errorf("replacing a mapped file: got %v, want %v", err, vfs.ErrInUse)
	}
	must(t, errors.Join(m.Unmap(), disk.Remove("/f")))
}

func TestLockDiesWithItsProcess(t *testing.T) {
	disk := simfs.New(1, pageBytes)
	_, err := disk.Lock("/LOCK")
	must(t, err)
	if _, err := disk.Lock("/LOCK"); !errors.Is(err, errs.Locked) {
		t.Errorf("got %v, want %v", err, errs.Locked)
	}
	_, err = disk.Kill().Lock("/LOCK")
	must(t, err)
}
