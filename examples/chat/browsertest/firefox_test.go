//go:build unix

package browsertest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"
)

// A firefox is a headless Firefox, driven through Marionette: the remote protocol that it has built in.
type firefox struct {
	t       *testing.T
	conn    net.Conn
	replies *bufio.Reader
}

// startFirefox starts one with a new profile, in which it makes no request of its own.
func startFirefox(t *testing.T) *firefox {
	t.Helper()
	profile := t.TempDir()
	check(t, os.CopyFS(profile, os.DirFS(filepath.Join("testdata", "firefox"))))
	path := findBrowser(t, "FIREFOX", "firefox-esr", "firefox")
	cmd := exec.Command(path, "--headless", "--marionette", "--no-remote", "--profile", profile)
	cmd.Env = append(os.Environ(), "HOME="+profile, "MOZ_DISABLE_NONLOCAL_CONNECTIONS=1", "MOZ_CRASHREPORTER_DISABLE=1")
	cmd.Env = append(cmd.Env, "MOZ_HEADLESS_WIDTH=800", "MOZ_HEADLESS_HEIGHT=600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	kill := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // It may have ended by itself.
	t.Cleanup(func() {
		kill()
		_ = cmd.Wait() // which reports the kill
	})

	giveUp := time.AfterFunc(waitTimeout, kill)
	port := marionettePort(t, out)
	giveUp.Stop()
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	f := &firefox{t, conn, bufio.NewReader(conn)}
	f.receive() // the greeting
	f.call("WebDriver:NewSession", map[string]any{"timeouts": map[string]any{"implicit": waitTimeout.Milliseconds() / 2}})
	return f
}

// marionettePort reads the port that Firefox has chosen from its output, and discards the rest.
func marionettePort(t *testing.T, out io.Reader) string {
	t.Helper()
	listening := regexp.MustCompile(`Marionette.*Listening on port (\d+)`)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if found := listening.FindStringSubmatch(lines.Text()); found != nil {
			go io.Copy(io.Discard, out) //nolint:errcheck // It ends with Firefox.
			return found[1]
		}
	}
	t.Fatal("Firefox ended without naming a port")
	return ""
}

// receive reads one message, which is JSON after its length and a colon.
func (f *firefox) receive() []byte {
	f.t.Helper()
	check(f.t, f.conn.SetDeadline(time.Now().Add(waitTimeout)))
	var length int
	_, err := fmt.Fscanf(f.replies, "%d:", &length)
	check(f.t, err)
	message := make([]byte, length)
	_, err = io.ReadFull(f.replies, message)
	check(f.t, err)
	return message
}

// call runs a command and returns its result.
func (f *firefox) call(command string, parameters map[string]any) json.RawMessage {
	f.t.Helper()
	request, err := json.Marshal([]any{0, 1, command, parameters})
	check(f.t, err)
	_, err = fmt.Fprintf(f.conn, "%d:%s", len(request), request)
	check(f.t, err)
	var reply [4]json.RawMessage // its type, its ID, an error and a result
	check(f.t, json.Unmarshal(f.receive(), &reply))
	if string(reply[2]) != "null" {
		f.t.Fatalf("%s %v: %s", command, parameters, reply[2])
	}
	return reply[3]
}

// find waits for an element that matches an XPath, and returns its ID.
func (f *firefox) find(path string) string {
	f.t.Helper()
	var found struct{ Value map[string]string }
	check(f.t, json.Unmarshal(f.call("WebDriver:FindElement", map[string]any{"using": "xpath", "value": path}), &found))
	return found.Value["element-6066-11e4-a52e-4f735466cecf"] // as WebDriver names it
}

// enter types into a field, and presses Enter.
func (f *firefox) enter(id, text string) {
	f.t.Helper()
	const enterKey = "\uE007"
	field := f.find(fmt.Sprintf("//*[@id=%q][not(ancestor::*[@hidden])]", id))
	f.call("WebDriver:ElementSendKeys", map[string]any{"id": field, "text": text + enterKey})
}

func TestSendAndReceiveInFirefox(t *testing.T) {
	t.Parallel()
	alice := startFirefox(t)
	s := startServer(t, t.TempDir())
	alice.call("WebDriver:Navigate", map[string]any{"url": "http://" + s.addr + "/#general"})
	alice.enter("name", "alice")
	alice.find(`//*[@id="status"][.="Connected"]`)
	bob := join(t, s, "bob")

	alice.enter("text", "from <b>Firefox</b>")
	bob.sees(stored, "from <b>Firefox</b>")
	alice.find(`//*[@class="note"][.="Seen by bob"]`)
	bob.say("from <b>Chromium</b>")
	alice.find(`//article[@data-offset="1"]//*[@class="text"][.="from <b>Chromium</b>"]`)
	bob.sees(".message:last-child .note", "Seen by alice")
}
