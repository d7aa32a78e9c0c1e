//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/testkit/buckettest"
)

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")

// TestCommandsInTheDocsRun runs each page's sh blocks as one script in an empty directory. A command that
// is meant to fail says so, as in "store get ... || test $? = 1".
func TestCommandsInTheDocsRun(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	for _, page := range []string{"cli.md", "operations.md", "import.md", "metrics.md", "settings.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(filepath.Join("../../docs", page))
			check(t, err)
			var script strings.Builder
			for _, block := range shellBlock.FindAllSubmatch(text, -1) {
				script.Write(block[1])
			}
			if script.Len() == 0 {
				t.Fatal("the page has no sh block")
			}
			cmd := exec.CommandContext(t.Context(), "bash", "-e", "-u", "-x", "-o", "pipefail", "-c", script.String())
			cmd.Dir = t.TempDir()
			cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "TMPDIR=" + t.TempDir()}, childEnv...)
			cmd.Env = append(append(cmd.Env, buckettest.Any(t).Env()...), "BACKUP="+buckettest.NewAddress())
			if transcript, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v after:\n%s", err, transcript)
			}
		})
	}
}
