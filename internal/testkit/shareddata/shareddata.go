// Package shareddata finds the data sets that tests use but the repository does not hold. They lie
// in ../shared/data, seen from the repository's root.
package shareddata

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// Path returns the path of a file or directory of the data, such as "cases.json". If it is absent,
// Path skips the test, or fails it where the environment variable BRAID_NEEDS_DATA is set, so that a build
// machine cannot pass by leaving the data out.
func Path(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(repositoryRoot(t), "..", "shared", "data", filepath.FromSlash(name))
	switch _, err := os.Stat(path); {
	case err == nil:
	case !errors.Is(err, fs.ErrNotExist):
		t.Fatal(err)
	case os.Getenv("BRAID_NEEDS_DATA") != "":
		t.Fatalf("%s is absent, and BRAID_NEEDS_DATA is set", path)
	default:
		t.Skipf("%s is absent", path)
	}
	return path
}

// repositoryRoot looks upward for this package rather than for a go.mod, of which the repository
// has more than one.
func repositoryRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testkit", "shareddata")); err == nil {
			return dir
		}
	}
	t.Fatal("the working directory is outside the repository")
	return ""
}
