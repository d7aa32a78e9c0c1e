//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid/cmd/store/internal/exit"
)

// A process is a running "store" that a test talks to. The tests wait by reading its output, so a
// line that is held back shows as a test that never ends.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	lines  *bufio.Reader
	stderr strings.Builder
}

func start(t *testing.T, dir string, args ...string) *process {
	t.Helper()
	return startProgram(t, "store", append(args, "--dir", dir)...)
}

func startProgram(t *testing.T, program string, args ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), program, args...)}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), childEnv...), &p.stderr
	var inErr, outErr error
	p.stdin, inErr = p.cmd.StdinPipe()
	p.stdout, outErr = p.cmd.StdoutPipe()
	check(t, errors.Join(inErr, outErr, p.cmd.Start()))
	p.lines = bufio.NewReader(p.stdout)
	return p
}

func (p *process) send(text string) {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, text)
	check(p.t, err)
}

// expect reads one line for each text, which the line must hold.
func (p *process) expect(texts ...string) {
	p.t.Helper()
	for _, want := range texts {
		if line, err := p.lines.ReadString('\n'); err != nil || !strings.Contains(line, want) {
			p.t.Fatalf("got %q, %v; want a line with %q", line, err, want)
		}
	}
}

// ends waits for the process, whose standard error must hold the text, or be empty if that is.
func (p *process) ends(want exit.Status, text string) {
	p.t.Helper()
	err := p.cmd.Wait()
	stderr := p.stderr.String()
	if p.cmd.ProcessState.ExitCode() != int(want) || !strings.Contains(stderr, text) || text == "" && stderr != "" {
		p.t.Fatalf("ended with %v and %q; want status %d and %q", err, stderr, want, text)
	}
}

func TestSlowPipeIsAcknowledgedLineByLine(t *testing.T) {
	for name, flags := range map[string][]string{"durable": nil, "async": {"--async"}, "raw": {"--raw"}} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			p := start(t, dir, append([]string{"append", "--topic", "t", "--ack"}, flags...)...)
			p.send(`{"body"`)
			for i := range 3 {
				p.send(":1}\n" + `{"body"`) // the start of the next line must not hold this one back
				p.expect(fmt.Sprintf(`"offset":%d,`, i))
				if got := strings.Count(storeOutput(t, nil, "read", "--dir", dir, "--json"), "\n"); got != i+1 {
					t.Fatalf("another process sees %d messages after %d acknowledgements", got, i+1)
				}
			}
			p.send(":1}\n")
			check(t, p.stdin.Close())
			p.expect(`"offset":3,`)
			p.ends(exit.Done, "")
		})
	}
}

func TestSignalClosesTheStoreAndDropsAHalfLine(t *testing.T) {
	for _, sent := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		dir := t.TempDir()
		p := start(t, dir, "append", "--topic", "t", "--raw", "--ack")
		p.send("whole\nhal")
		p.expect(`"offset":0,`)
		check(t, p.cmd.Process.Signal(sent))
		p.ends(exit.Failed, "interrupted\nStored 1 message before that")
		stats := decodeLines[statsReport](t, storeOutput(t, nil, "stats", "--dir", dir, "--json"))[0]
		if stats.Messages != 1 || stats.Checkpointed != stats.Written {
			t.Errorf("after %v: %+v; want one message, and a checkpoint at the end", sent, stats)
		}
	}
}

func TestHangupRemovesTheScratchDirectory(t *testing.T) {
	// If the tests run under nohup, only a handler here keeps the child from inheriting that.
	_, stop := signal.NotifyContext(t.Context(), syscall.SIGHUP)
	defer stop()
	dir := t.TempDir()
	entries := func() int {
		all, err := os.ReadDir(dir)
		check(t, err)
		return len(all)
	}
	p := start(t, dir, "bench", "--duration", "1h")
	for entries() == 0 {
		time.Sleep(time.Millisecond) // it prints nothing before its end
	}
	check(t, p.cmd.Process.Signal(syscall.SIGHUP))
	p.ends(exit.Failed, "interrupted")
	if entries() != 0 {
		t.Error("the scratch directory is still there")
	}
}

func TestNohupIsRespected(t *testing.T) {
	p := startProgram(t, "nohup", "store", "append", "--dir", t.TempDir(), "--topic", "t", "--raw", "--ack")
	for i := range 3 {
		p.send("line\n")
		p.expect(fmt.Sprintf(`"offset":%d,`, i))
		check(t, p.cmd.Process.Signal(syscall.SIGHUP))
	}
	check(t, p.stdin.Close())
	p.ends(exit.Done, "")
}

func TestFIFOIsReadAsAPipe(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	check(t, unix.Mkfifo(fifo, 0o600))
	p := start(t, t.TempDir(), "append", fifo, "--topic", "t")
	check(t, os.WriteFile(fifo, []byte("{\"body\":1}\nbad\n"), 0))
	p.ends(exit.Usage, "Stored 1 message before that")
}

func TestClosedOutput(t *testing.T) {
	dir := t.TempDir()
	storeOutput(t, strings.NewReader(strings.Repeat("line\n", 20_000)), "append", "--dir", dir, "--topic", "t", "--raw")

	reader := start(t, dir, "read", "--json")
	reader.expect(`"offset":0,`)
	check(t, reader.stdout.Close())
	reader.ends(exit.Done, "")

	writer := start(t, dir, "append", "--topic", "t", "--raw", "--ack")
	check(t, writer.stdout.Close())
	writer.send("line\n")
	writer.ends(exit.Failed, "standard output was closed\nStored 1 message")
}

func TestFollow(t *testing.T) {
	dir := t.TempDir()
	add := func(topic, queue, body string) {
		storeOutput(t, strings.NewReader(body), "append", "--dir", dir, "--topic", topic, "--queue", queue, "--raw")
	}
	add("t", "a", "older\nold")
	one := start(t, dir, "read", "--follow", "--topic", "t", "--queue", "a", "--last", "1")
	topic := start(t, dir, "read", "--follow", "--topic", "t", "--last", "1", "--json")
	all := start(t, dir, "read", "--follow", "--limit", "6", "--json")
	one.expect("TOPIC", "  old\n")
	topic.expect(`"old"`)
	all.expect(`"older"`, `"old"`)

	add("u", "a", "new topic")
	all.expect("new topic")
	add("t", "b", "new queue\nand more")
	topic.expect("new queue", "and more")
	all.expect("new queue", "and more")
	add("t", "a", "live")
	for _, p := range []*process{one, topic, all} {
		p.expect("live")
	}

	all.ends(exit.Done, "")
	for _, p := range []*process{one, topic} {
		check(t, p.cmd.Process.Signal(os.Interrupt))
		p.ends(exit.Done, "")
	}
}

func TestFollowAcrossDeletions(t *testing.T) {
	dir := t.TempDir()
	add := func(queue, lines string) {
		storeOutput(t, strings.NewReader(lines), "append", "--dir", dir, "--topic", "t", "--queue", queue, "--raw")
	}
	remove := func(queue string, flags ...string) {
		storeOutput(t, nil, append([]string{"delete", "--dir", dir, "--topic", "t", "--queue", queue, "--yes"}, flags...)...)
	}
	add("dropped", "d0\nd1")
	add("trimmed", "t0\nt1\nt2")
	remove("dropped")
	remove("trimmed", "--before", "1")
	remove("trimmed", "--offset", "2")
	one := start(t, dir, "read", "--follow", "--topic", "t", "--queue", "trimmed", "--json")
	all := start(t, dir, "read", "--follow", "--last", "1", "--json")
	one.expect(`"t1"`)
	all.expect(`"t1"`)

	add("dropped", "d2")
	all.expect(`"d2"`)
	remove("trimmed")
	add("trimmed", "t3")
	for _, p := range []*process{one, all} {
		p.expect(`"t3"`)
		check(t, p.cmd.Process.Signal(os.Interrupt))
		p.ends(exit.Done, "")
	}
}
