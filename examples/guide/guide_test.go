package main

import (
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return strings.ReplaceAll(string(text), "\r", "")
}

func TestTheGoBlocksOfTheGuideAreThisProgram(t *testing.T) {
	guide := readText(t, "../../docs/guide.md")
	files, err := filepath.Glob("*.go")
	check(t, err)
	files = slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") })
	for _, name := range files {
		if !strings.Contains(guide, "`"+name+"`:\n\n```go\n"+readText(t, name)+"```\n") {
			t.Errorf("the guide does not show %s as it is", name)
		}
	}
	if blocks := strings.Count(guide, "```go\n"); blocks != len(files) {
		t.Errorf("the guide has %d Go blocks, and the program has %d files", blocks, len(files))
	}
}

// transcript returns the guide's curl commands as one script, and a pattern for what the guide says that they print.
// The output is in the comments of the blocks, and an ellipsis there stands for a token.
func transcript(guide string) (script string, output *regexp.Regexp) {
	var printed string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(guide, -1) {
		if !strings.Contains(block[1], "curl ") {
			continue
		}
		script += block[1]
		for line := range strings.Lines(block[1]) {
			if text, found := strings.CutPrefix(line, "# "); found {
				printed += text
			}
		}
	}
	return script, regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(printed), "…", `[^"]+`) + "$")
}

// open makes a directory the program's store until the test ends.
func open(t *testing.T, dir string) {
	t.Helper()
	opened, err := braid.Open(dir, braid.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, opened.Close()) })
	store = opened
}

// filesHold reports whether any file below a directory holds some text.
func filesHold(t *testing.T, dir, text string) (found bool) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		found = found || bytes.Contains(content, []byte(text))
		return err
	}))
	return found
}

func TestTheCommandsOfTheGuidePrintWhatItShows(t *testing.T) {
	for _, program := range []string{"sh", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program, "is not installed")
		}
	}
	script, want := transcript(readText(t, "../../docs/guide.md"))
	t.Chdir(t.TempDir())
	open(t, dir)
	server := httptest.NewServer(http.DefaultServeMux)
	defer server.Close()

	shell := exec.Command("sh", "-ec", strings.ReplaceAll(script, "localhost:8080", server.URL))
	shell.Env = append(os.Environ(), "no_proxy=*")
	got, err := shell.CombinedOutput()
	if err != nil || !want.Match(got) {
		t.Fatalf("the commands ended with %v, and printed:\n%s\nwant:\n%s", err, got, want)
	}
	if filesHold(t, "backup", "alice") || !filesHold(t, "backup", "bob") {
		t.Error("the backup should have Bob's name, and no trace of Alice's")
	}

	_, err = braid.Restore(t.Context(), "backup", "restored", time.Time{}, braid.Options{})
	check(t, err)
	open(t, "restored")
	const wantInbox = `[{"room":"lobby","unread":0,"last":"Yes"}]` + "\n"
	if got := request("GET", "/inbox", "bob").Body.String(); got != wantInbox {
		t.Errorf("the restored inbox is %s, want %s", got, wantInbox)
	}
}

func request(method, target, user string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, nil)
	r.SetBasicAuth(user, "")
	w := httptest.NewRecorder()
	http.DefaultServeMux.ServeHTTP(w, r)
	return w
}

func TestBadRequestsAreRefused(t *testing.T) {
	open(t, t.TempDir())
	for _, c := range []struct {
		method, target, user string
		status               int
	}{
		{"PUT", "/rooms/lobby", "bob", http.StatusOK},
		{"DELETE", "/account", "", http.StatusUnauthorized},
		{"POST", "/rooms/lobby/messages", "bob", http.StatusBadRequest},
		{"GET", "/rooms/lobby/messages?before=x", "bob", http.StatusBadRequest},
		{"POST", "/rooms/lobby/read?next=7", "bob", http.StatusBadRequest},
		{"GET", "/sync?token=x", "bob", http.StatusBadRequest},
		{"GET", "/rooms/lobby/messages", "eve", http.StatusForbidden},
		{"POST", "/rooms/lobby/read", "eve", http.StatusForbidden},
	} {
		if w := request(c.method, c.target, c.user); w.Code != c.status {
			t.Errorf("%s %s as %q: got %d (%s), want %d", c.method, c.target, c.user, w.Code, w.Body, c.status)
		}
	}
}
