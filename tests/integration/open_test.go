package integration_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/braidlog/braid"
)

func TestOpenCreatesAStore(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(root string) string{
		"an empty directory":  func(root string) string { return root },
		"a missing directory": func(root string) string { return filepath.Join(root, "a", "b", "c") },
		"an untidy path":      func(root string) string { return root + "/./a b//世界/" },
		"a new file system": func(root string) string {
			check(t, os.Mkdir(filepath.Join(root, "lost+found"), 0o700))
			return root
		},
	} {
		s := openStore(t, prepare(t.TempDir()), durable)
		s.reopen() // a store with no record is a store too
		want := s.put("t", "q", text(name))
		s.reopen()
		wantRecords(t, name, readAll(t, s.Queue("t", "q")), []braid.Record{want})
	}
}

func TestRelativePathSurvivesAChangeOfDirectory(t *testing.T) {
	home, elsewhere := t.TempDir(), t.TempDir()
	t.Chdir(home)
	s := openStore(t, "store", async)
	t.Chdir(elsewhere)
	s.useSmallSegments()
	want := s.put("t", "q", braid.Message{Body: noise(1, mib)})
	check(t, s.Close())

	wantEqual(t, "entries in the new working directory", len(must(os.ReadDir(elsewhere))(t)), 0)
	wantRecords(t, "Read", readAll(t, openStore(t, filepath.Join(home, "store"), readOnly).Queue("t", "q")), []braid.Record{want})
}

func TestOpenRefusesWhatIsNotAStore(t *testing.T) {
	t.Parallel()
	const segment = "store/commitlog/00000000000000000000"
	for _, c := range []struct {
		name, file string
		content    []byte
		open       string
	}{
		{"other files", "store/notes.txt", []byte("mine"), "store"},
		{"a hidden directory", "store/.git/HEAD", []byte("ref"), "store"},
		{"a plain file", "store", []byte("mine"), "store"},
		{"a path through a plain file", "store", []byte("mine"), "store/inner"},
		{"a file named like the log", "store/commitlog", []byte("mine"), "store"},
		{"other files in the log's place", "store/commitlog/CommitLog-7-1.log", []byte("mine"), "store"},
		{"a foreign segment", segment, noise(1, 4*kib), "store"},
		{"a foreign segment that is short", segment, []byte("mine"), "store"},
		{"a foreign checkpoint", "store/checkpoint", noise(2, 4*kib), "store"},
		{"a directory of foreign checkpoints", "store/checkpoint/epoch-1", []byte("mine"), "store"},
		{"a foreign consume queue", "store/consumequeue/000000000001", []byte("mine"), "store"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := t.TempDir()
			path := filepath.Join(root, c.file)
			check(t, os.MkdirAll(filepath.Dir(path), 0o755))
			check(t, os.WriteFile(path, c.content, 0o644))
			before := survey(t, root)
			for _, opts := range []braid.Options{durable, readOnly} {
				dir := filepath.Join(root, c.open)
				wantError(t, fmt.Sprintf("ReadOnly %t", opts.ReadOnly), tryOpen(dir, opts), braid.ErrNotStore, dir)
			}
			wantEqual(t, "the files", survey(t, root), before)
			wantEqual(t, "the content", must(os.ReadFile(path))(t), c.content)
		})
	}
}

// Zeros are as likely to be a segment of ours that the disk has lost as another program's file.
func TestOpenCallsASegmentOfZerosDamaged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "commitlog"), 0o755))
	check(t, os.WriteFile(filepath.Join(dir, "commitlog", "00000000000000000000"), make([]byte, 4*kib), 0o644))
	before := survey(t, dir)
	wantError(t, "a writer", tryOpen(dir, durable), braid.ErrDamaged)
	wantError(t, "a reader", tryOpen(dir, readOnly), braid.ErrDamaged)
	wantEqual(t, "the files", survey(t, dir), before)
}

// tryOpen opens a store only to close it again.
func tryOpen(dir string, opts braid.Options) error {
	s, err := braid.Open(dir, opts)
	if err != nil {
		return err
	}
	return s.Close()
}

func TestOpenRefusesAnEmptyPath(t *testing.T) {
	t.Chdir(t.TempDir())
	wantError(t, "Open", tryOpen("", durable), braid.ErrInvalid)
	wantEqual(t, "entries in the working directory", len(must(os.ReadDir("."))(t)), 0)
}

func TestReadOnlyOpenOfNothingCreatesNothing(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	before := survey(t, root)
	for _, dir := range []string{root, filepath.Join(root, "missing"), filepath.Join(root, "a", "b")} {
		err := tryOpen(dir, readOnly)
		wantError(t, dir, err, braid.ErrNotStore)
		wantError(t, dir, err, fs.ErrNotExist)
	}
	wantEqual(t, "the files", survey(t, root), before)
}

func TestSecondWriterIsLockedOut(t *testing.T) {
	t.Parallel()
	s := newStore(t, durable)
	want := []braid.Record{s.put("t", "q", text("before"))}
	for range 2 { // a refusal must not release the lock
		wantError(t, "Open", tryOpen(s.dir, async), braid.ErrLocked, fmt.Sprintf("process %d ", os.Getpid()))
		check(t, tryOpen(s.dir, readOnly))
	}
	want = append(want, s.put("t", "q", text("after")))
	s.reopen()
	wantRecords(t, "Read", readAll(t, s.Queue("t", "q")), want)
}

func TestOneOfManyCreatorsWins(t *testing.T) {
	t.Parallel()
	for range 50 {
		dir := filepath.Join(t.TempDir(), "a", "store")
		winners := make(chan *braid.Store, 4)
		var creators sync.WaitGroup
		for range cap(winners) {
			creators.Go(func() {
				if s, err := braid.Open(dir, durable); err == nil {
					winners <- s
				} else {
					wantError(t, "a loser", err, braid.ErrLocked)
				}
			})
		}
		creators.Wait()
		close(winners)
		wantEqual(t, "winners", len(winners), 1)
		for s := range winners {
			check(t, s.Close())
		}
	}
}

func TestStats(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, opts braid.Options) {
		s := newStore(t, opts)
		empty := s.stats()
		s.put("t", "q", braid.Message{Key: []byte("k"), Body: make([]byte, 10*kib)})
		if opts.Async {
			check(t, s.Sync(t.Context()))
		}
		got := s.stats()
		if got.Checkpointed > got.Durable || got.Durable > got.Written || got.Durable < empty.Written+10*kib {
			t.Errorf("after 10 KiB were made durable from %d on: %+v", empty.Written, got)
		}

		s.reopen()
		got = s.stats()
		check(t, got.Health)
		if got.FormatVersion < 1 || got.Checkpointed != got.Written || got.Durable != got.Written {
			t.Errorf("after a clean reopen: %+v", got)
		}
		var names []string
		for _, v := range got.Views {
			if v.Files > 0 {
				files, bytes := diskUsage(t, filepath.Join(s.dir, v.Name))
				wantEqual(t, "view", v, braid.ViewStats{Name: v.Name, Files: files, Bytes: bytes})
				names = append(names, v.Name)
			}
		}
		for _, name := range []string{"consumequeue", "indexfile", "timeindex"} {
			if !slices.Contains(names, name) {
				t.Errorf("the views with files are %v, without %s", names, name)
			}
		}
	})
}
