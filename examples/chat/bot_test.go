//go:build linux

package main

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/braidlog/braid/admin"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

// TestTheBotInTheReadme runs the script twice from one token.
func TestTheBotInTheReadme(t *testing.T) {
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("jq is not installed")
	}
	readme, err := os.ReadFile("README.md")
	check(t, err)
	script := regexp.MustCompile("(?s)## A bot in shell.*?```sh\n(.*?)```").FindSubmatch(readme)[1]
	bin := t.TempDir()
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "../../cmd/store")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	f := start(t)
	socket, err := admin.Listen(f.store)
	check(t, err)
	defer func() { check(t, socket.Close()) }()
	token, err := f.store.Token(t.Context())
	check(t, err)

	firstAck := func(meanwhile func()) string {
		bot := exec.Command("sh", "-c", string(script))
		bot.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "BRAID_DIR="+f.dir, "TOKEN="+string(token))
		bot.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		acks, err := bot.StdoutPipe()
		check(t, err)
		check(t, bot.Start())
		defer func() {
			check(t, syscall.Kill(-bot.Process.Pid, syscall.SIGKILL))
			_ = bot.Wait() // It has been killed.
		}()
		meanwhile()
		ack, err := bufio.NewReader(acks).ReadString('\n')
		check(t, err)
		return ack
	}
	firstAck(func() {
		f.post("alice/@bob", chat.Draft{ID: "private", Text: "/echo secret"})
		f.say("alice/#general", "hello")
		f.post("alice/#general", chat.Draft{ID: "ask", Text: `/echo "hi"`})
	})
	equal(t, "a duplicate in the second run", strings.Contains(firstAck(func() {}), `"duplicate":true`), true)
	equal(t, "the room", f.texts("bob/#general"), `hello /echo "hi" alice says: "hi"`)
	equal(t, "the author", get[chat.Page](f, "bob/#general/messages").Messages[2].Author, "bot")
	equal(t, "the direct conversation", f.texts("bob/@alice"), "/echo secret")
}
