// Package shareddata finds the data sets that tests use but the repository does not hold, such as the files that
// real Kafka and RocketMQ brokers wrote.
//
// The environment variable BRAID_DATA names their directory. A relative path is taken from the repository's root,
// since each package's tests run in a directory of their own. The default is ../shared/data.
package shareddata

import (
	"cmp"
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
	path := filepath.Join(directory(t), filepath.FromSlash(name))
	switch _, err := os.Stat(path); {
	case err == nil:
	case !errors.Is(err, fs.ErrNotExist):
		t.Fatal(err)
	case os.Getenv("BRAID_NEEDS_DATA") != "":
		t.Fatalf("%s is absent, and BRAID_NEEDS_DATA is set", path)
	default:
		t.Skipf("%s is absent; set BRAID_DATA to the directory of the data", path)
	}
	return path
}

// directory returns the directory that holds the data.
func directory(t testing.TB) string {
	t.Helper()
	dir := cmp.Or(os.Getenv("BRAID_DATA"), filepath.Join("..", "shared", "data"))
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(repositoryRoot(t), dir)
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
