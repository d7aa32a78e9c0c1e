//go:build unix

package browsertest

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "braid-chat")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a leftover in the temporary directory fails no test
	binary = filepath.Join(dir, "chat")
	m.Run()
	if chromium.quit != nil {
		chromium.quit()
	}
}

var build = sync.OnceValue(func() error {
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, ".")
	cmd.Dir = ".."
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the server: %w\n%s", err, out)
	}
	return nil
})

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A server is the chat's process. It keeps its address and its store across restarts.
type server struct {
	t         *testing.T
	dir, addr string
	cmd       *exec.Cmd
}

func startServer(t *testing.T, dir string) *server {
	t.Helper()
	check(t, build())
	s := &server{t: t, dir: dir, addr: "127.0.0.1:0"}
	t.Cleanup(func() {
		if s.cmd != nil {
			s.kill()
		}
	})
	s.start()
	return s
}

func (s *server) start() {
	s.t.Helper()
	cmd := exec.Command(binary, "-addr", s.addr, "-dir", s.dir)
	cmd.Stderr = s.t.Output()
	out, err := cmd.StdoutPipe()
	check(s.t, err)
	check(s.t, cmd.Start())
	s.cmd = cmd
	line, err := bufio.NewReader(out).ReadString('\n')
	found := regexp.MustCompile(`http://(\S+)`).FindStringSubmatch(line)
	if found == nil {
		s.t.Fatalf("the server printed no address: %q, %v", line, err)
	}
	s.addr = found[1]
}

// freeze stops the process, so that requests reach its sockets and stay there.
func (s *server) freeze() {
	s.t.Helper()
	check(s.t, s.cmd.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(s.cmd.Process.Pid, nil, syscall.WUNTRACED, nil) // it runs on until each thread has the signal
	check(s.t, err)
}

func (s *server) thaw() {
	s.t.Helper()
	check(s.t, s.cmd.Process.Signal(syscall.SIGCONT))
}

func (s *server) kill() {
	s.t.Helper()
	s.end(syscall.SIGKILL, "signal: killed")
}

func (s *server) interrupt() {
	s.t.Helper()
	s.end(os.Interrupt, "exit status 0")
}

func (s *server) end(signal os.Signal, want string) {
	s.t.Helper()
	cmd := s.cmd
	s.cmd = nil
	check(s.t, cmd.Process.Signal(signal))
	if err := cmd.Wait(); cmd.ProcessState.String() != want {
		s.t.Fatalf("the server ended with %v (%v), want %s", cmd.ProcessState, err, want)
	}
}

// call makes a request below /api/ as another client would, which costs less than a window.
func (s *server) call(method, path string, body any) {
	s.t.Helper()
	text, err := json.Marshal(body)
	check(s.t, err)
	url := "http://" + s.addr + "/api/" + strings.ReplaceAll(path, "#", "%23")
	r, err := http.NewRequestWithContext(s.t.Context(), method, url, bytes.NewReader(text))
	check(s.t, err)
	r.Header.Set("Content-Type", "application/json")
	r.Close = true // The server may be killed before the next.
	answer, err := http.DefaultClient.Do(r)
	check(s.t, err)
	check(s.t, answer.Body.Close())
	if answer.StatusCode >= 300 {
		s.t.Fatalf("%s %s: %s", method, path, answer.Status)
	}
}

// say sends a message. in is a user and a conversation, as in "bob/#general".
func (s *server) say(in, text string) {
	s.t.Helper()
	s.call("POST", in+"/messages", chat.Draft{ID: rand.Text(), Text: text})
}

// A line is a message with which to seed a store.
type line struct {
	from     chat.User
	in, text string
}

// seed sends messages a second apart from a time on, which is after 2000, where a bubble's clock starts.
func seed(t *testing.T, dir string, at time.Time, lines []line) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(at))
		store, err := braid.Open(dir, braid.Options{Async: true})
		check(t, err)
		defer func() { check(t, store.Close()) }()
		c, err := chat.New(t.Context(), store)
		check(t, err)
		for _, l := range lines {
			in, err := l.from.Conversation(l.in)
			check(t, err)
			check(t, c.Send(t.Context(), in, chat.Draft{ID: fmt.Sprint(time.Now().Unix()), Text: l.text}))
			time.Sleep(time.Second)
		}
	})
}
