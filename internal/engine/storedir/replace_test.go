package storedir_test

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/storedir"
	"github.com/braidlog/braid/internal/testkit/effort"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The two share a name, as two logs share the names of their segments.
var (
	oldFiles = map[string]string{"1": "old", "2": "old", "3": "old"}
	newFiles = map[string]string{"1": "new", "4": "new"}
)

func fill(fsys vfs.FS, dir string, files map[string]string) error {
	if err := vfs.MakeDir(fsys, dir); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := vfs.WriteFile(fsys, filepath.Join(dir, name), []byte(files[name])); err != nil {
			return err
		}
	}
	return nil
}

// A replaceable is one of the directories that are replaced whole.
type replaceable struct {
	name             string
	current          func(storedir.Dir) string // or "" if there is none
	replace, recover func(storedir.Dir) error
	mayBeMissing     bool
}

var replaceables = []replaceable{
	{
		name:    "commitlog",
		current: storedir.Dir.Log,
		recover: storedir.Dir.Unstage,
		replace: func(d storedir.Dir) error {
			if err := fill(d.FS, d.Staged(), newFiles); err != nil {
				return err
			}
			return d.Install()
		},
	},
	{
		name: "raft",
		current: func(d storedir.Dir) string {
			if !d.HasRaft() {
				return ""
			}
			return d.Raft()
		},
		recover: storedir.Dir.UnstageRaft,
		replace: func(d storedir.Dir) error {
			return d.ReplaceRaft(func(dir string) error { return fill(d.FS, dir, newFiles) })
		},
		mayBeMissing: true,
	},
}

func storeOn(disk *simfs.Disk) storedir.Dir { return storedir.Dir{FS: disk, Path: "/s"} }

// version returns which files are in force, and fails unless they are all of the old ones or all of the new.
func (r replaceable) version(t *testing.T, disk *simfs.Disk) string {
	t.Helper()
	dir := r.current(storeOn(disk))
	if dir == "" && r.mayBeMissing {
		return "none"
	}
	files := map[string]string{}
	for path, data := range disk.Files() {
		name, inside := strings.CutPrefix(path, filepath.ToSlash(dir)+"/")
		if inside && !strings.HasPrefix(name, "in-force") {
			files[name] = string(data)
		}
	}
	if !maps.Equal(files, oldFiles) && !maps.Equal(files, newFiles) {
		t.Fatalf("%s holds %v", dir, files)
	}
	return files["1"]
}

// crashes runs work, and returns what a crash before each of its steps would leave, on the same file system or as the
// lower layer of another.
func crashes(t *testing.T, disk *simfs.Disk, work func(storedir.Dir) error) (left []*simfs.Disk) {
	t.Helper()
	disk.Before = func(simfs.Op) error {
		left = append(left, disk.Kill(), disk.Overlay(), disk.PowerCutKeeping(0), disk.PowerCutKeeping(0.5), disk.PowerCutKeeping(0.5))
		return nil
	}
	must(t, work(storeOn(disk)))
	disk.Before = nil
	return left
}

// wantRecovered checks that recovery keeps the version that a reader found, and leaves no other directory.
func (r replaceable) wantRecovered(t *testing.T, disk *simfs.Disk) (left []*simfs.Disk) {
	t.Helper()
	before := r.version(t, disk)
	left = crashes(t, disk, r.recover)
	if after := r.version(t, disk); after != before {
		t.Fatalf("recovery has turned the version %q into %q", before, after)
	}
	names, err := disk.List("/s")
	must(t, err)
	if slices.ContainsFunc(names, func(name string) bool { return name != r.name }) {
		t.Fatalf("recovery has left %v", names)
	}
	return left
}

func eachReplaceable(t *testing.T, test func(t *testing.T, r replaceable, disk *simfs.Disk)) {
	for _, r := range replaceables {
		disk := simfs.New(1, 512)
		must(t, fill(disk, "/s/"+r.name, oldFiles))
		overlay := disk.Overlay()
		t.Run(r.name, func(t *testing.T) { test(t, r, disk) })
		t.Run(r.name+" in a lower layer", func(t *testing.T) { test(t, r, overlay) })
	}
}

func TestReplacementSurvivesTwoCrashesAtAnySteps(t *testing.T) {
	eachReplaceable(t, func(t *testing.T, r replaceable, disk *simfs.Disk) {
		for _, first := range crashes(t, disk, r.replace) {
			for i, second := range r.wantRecovered(t, first) {
				if i%effort.Choose(5, 1) == 0 {
					r.wantRecovered(t, second)
				}
			}
		}
		if got := r.version(t, disk.PowerCutKeeping(0)); got != "new" {
			t.Errorf("a power cut after the replacement leaves the version %q", got)
		}
	})
}

func TestReplacementCanBeRepeatedAfterAFailureAtAnyStep(t *testing.T) {
	eachReplaceable(t, func(t *testing.T, r replaceable, base *simfs.Disk) {
		injected := errors.New("injected")
		for failAt := 1; ; failAt++ {
			disk, steps := base.Kill(), 0
			disk.Before = func(simfs.Op) error {
				steps++
				if steps == failAt {
					return injected
				}
				return nil
			}
			err := r.replace(storeOn(disk))
			if steps < failAt {
				must(t, err)
				return
			}
			if !errors.Is(err, injected) {
				t.Fatalf("a failure at step %d gives %v", failAt, err)
			}
			r.wantRecovered(t, disk)
			must(t, r.replace(storeOn(disk)))
			if got := r.version(t, disk); got != "new" {
				t.Fatalf("after a failure at step %d, a second attempt leaves the version %q", failAt, got)
			}
		}
	})
}
