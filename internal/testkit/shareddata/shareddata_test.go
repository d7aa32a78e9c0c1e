package shareddata

import (
	"path/filepath"
	"testing"
)

func TestVariableNamesTheDirectory(t *testing.T) {
	root, elsewhere := repositoryRoot(t), t.TempDir()
	for value, want := range map[string]string{
		"":        filepath.Join(root, "..", "shared", "data"),
		"data":    filepath.Join(root, "data"),
		elsewhere: elsewhere,
	} {
		t.Setenv("BRAID_DATA", value)
		if got := directory(t); got != want {
			t.Errorf("with BRAID_DATA=%q the directory is %s, want %s", value, got, want)
		}
	}
}
