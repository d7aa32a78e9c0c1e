package backup

import (
	"os"
	"path/filepath"
	"testing"
)

// A link stands in for the second names that only some systems have, such as one in another case.
func TestDirectoryIsKnownUnderASecondName(t *testing.T) {
	dir, alias := t.TempDir(), filepath.Join(t.TempDir(), "alias")
	if err := os.Symlink(dir, alias); err != nil {
		t.Skip(err)
	}
	if !inside(filepath.Join(alias, "a", "b"), dir) {
		t.Errorf("a directory under %s is not found to lie in %s", alias, dir)
	}
	if inside(dir+"2", dir) || inside(filepath.Dir(dir), dir) {
		t.Errorf("a neighbour or the parent of %s is found to lie in it", dir)
	}
}
