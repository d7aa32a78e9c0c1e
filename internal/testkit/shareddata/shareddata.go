// Package shareddata finds the data sets that tests use but the repository does not hold, such as the files that
// real Kafka and RocketMQ brokers wrote. The environment variable BRAID_DATA holds their directory's absolute path.
package shareddata

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns the path of a file or directory of the data, such as "cases.json". It skips the test if BRAID_DATA is
// not set, and fails it if the file is absent.
func Path(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("BRAID_DATA")
	if dir == "" {
		t.Skip("set BRAID_DATA to the directory of the outside data")
	}
	path := filepath.Join(dir, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("BRAID_DATA must be the absolute path of the outside data: %v", err)
	}
	return path
}
