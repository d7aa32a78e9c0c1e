package main

import (
	"crypto/sha256"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/braidlog/braid/cmd/store/internal/exit"
)

// crashedStore returns a store whose writer was killed after it had acknowledged two messages.
func crashedStore(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "data")
	storeOutput(t, strings.NewReader(`{"key":"k","body":"old"}`), "append", "--dir", dir, "--topic", "t")
	storeOutput(t, nil, "groups", "reset", "--dir", dir, "--group", "g", "--topic", "t", "--to-end")
	storeOutput(t, nil, "config", "--dir", dir, "--topic", "t", "cleanup.policy=compact")
	p := start(t, dir, "append", "--topic", "t", "--ack")
	p.send(`{"key":"k","body":"acknowledged"}` + "\n" + `{"key":"l","body":"later","deliver_at":"2999-01-01"}` + "\n")
	p.expect(`"offset":1,`, `"offset":null,`)
	check(t, p.cmd.Process.Kill())
	p.ends(-1, "")
	return dir
}

// checkReading runs every command that opens the store read-only, each in a process that program makes.
func checkReading(t *testing.T, dir string, program func(args ...string) *exec.Cmd) {
	before, backup := digests(t, dir), filepath.Join(t.TempDir(), "backup")
	for line, want := range map[string]string{
		"read":                           "acknowledged",
		"read --follow --limit 2":        "acknowledged",
		"get --topic t --key k --latest": "acknowledged",
		"seek --topic t --queue 0 --time 2000-01-01 --json": `"offset":0`,
		"queues --json":             `"messages":2`,
		"stats --json":              `"healthy":true`,
		"config":                    "segment.bytes",
		"verify --json":             `"ok":true`,
		"dump":                      "scheduled",
		"groups --json":             `"lag":1`,
		"inbox --group g --topic t": "acknowledged",
		"changes --topic t --group g --follow --limit 2": "acknowledged",
		"keys --topic t --queue 0":                       "acknowledged",
		"pending":                                        "later",
		"backup --json BACKUP":                           "segments",
	} {
		args := strings.Fields(line)
		if last := len(args) - 1; args[last] == "BACKUP" {
			args[last] = backup
		}
		cmd := program(append(args, "--dir", dir)...)
		cmd.Env = append(os.Environ(), childEnv...)
		if got, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("store %s: got %v and %s; want %s", line, err, got, want)
		}
	}
	if !maps.Equal(digests(t, dir), before) {
		t.Error("the store's files have changed")
	}
}

func digests(t *testing.T, dir string) map[string][sha256.Size]byte {
	all := map[string][sha256.Size]byte{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		all[path] = sha256.Sum256(content)
		return err
	}))
	return all
}

func TestReadingACrashedStore(t *testing.T) {
	checkReading(t, crashedStore(t), func(args ...string) *exec.Cmd { return exec.CommandContext(t.Context(), "store", args...) })
}

func TestReadingOnReadOnlyMedia(t *testing.T) {
	dir := crashedStore(t)
	program := func(args ...string) *exec.Cmd { return exec.CommandContext(t.Context(), "store", args...) }
	if os.Geteuid() == 0 { // whom no mode stops
		program = mountedReadOnly(t, dir)
	} else {
		check(t, exec.Command("chmod", "-R", "a-w", dir).Run())
		t.Cleanup(func() { check(t, exec.Command("chmod", "-R", "u+w", dir).Run()) })
	}
	checkReading(t, dir, program)
	writer := program("compact", "--dir", dir)
	if got, _ := writer.CombinedOutput(); writer.ProcessState.ExitCode() != int(exit.Failed) {
		t.Errorf("a writer ended with %v and %s", writer.ProcessState, got)
	}
}

// mountedReadOnly runs the program where a directory is mounted read-only. The mount ends with the process.
func mountedReadOnly(t *testing.T, dir string) func(args ...string) *exec.Cmd {
	program := func(args ...string) *exec.Cmd {
		const script = `mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec store "$@"`
		cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", script, dir}, args...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		return cmd
	}
	if got, err := program("--version").CombinedOutput(); err != nil {
		t.Skipf("root ignores permissions, and cannot make a read-only mount here: %v %s", err, got)
	}
	return program
}
