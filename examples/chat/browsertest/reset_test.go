//go:build unix

package browsertest

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

func blocked(path string) *network.BlockPattern {
	return &network.BlockPattern{URLPattern: "*://*:*/api/" + path, Block: true}
}

func allowed(path string) *network.BlockPattern {
	return &network.BlockPattern{URLPattern: blocked(path).URLPattern}
}

// filter makes new requests to the API fail if the first rule that they match blocks them.
func (u *user) filter(rules ...*network.BlockPattern) {
	u.t.Helper()
	_, err := chromedp.Call(u.ctx, network.SetBlockedURLs, network.SetBlockedURLsParams{
		URLPatterns: append(rules, allowed("*")),
	})
	check(u.t, err)
}

// reloadsAfter waits for the page to load itself again once something has been done.
func (u *user) reloadsAfter(do func()) {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.ctx, waitTimeout)
	defer cancel()
	loads := chromedp.Events(ctx, page.LoadEventFired)
	do()
	for _, err := range loads {
		if err == nil {
			return
		}
	}
	u.t.Fatalf("%s's page did not reload", u.name)
}

// A page that has lost its server repeats several requests, and any of them may be the first to arrive.
func TestAnotherStoreReloadsThePage(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{"stream": "*/events", "read mark": "*general/seen", "send": "*art/messages"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t, t.TempDir())
			alice := join(t, s, "alice")
			alice.filter(blocked("*general/seen"))
			alice.say("in the old store")
			alice.sees(stored, "in the old store")
			alice.open("#art")

			s.kill()
			alice.filter(allowed(first), blocked("*"))
			alice.say("while down")
			alice.sees(pending, "while down")
			alice.write("in the new")
			s.dir = t.TempDir()
			seed(t, s.dir, time.Now(), []line{{"bob", "#general", "at the offset that alice has read"}})
			alice.reloadsAfter(s.start)
			alice.filter()

			alice.waitForStatus("Connected")
			alice.waitFor(composed, "in the new")
			alice.say(" store")
			alice.sees(stored, "while down", "in the new store")
			alice.hasUnread(map[string]int{"#general": 1})
		})
	}
}

// A page without a stream learns of its own messages all the same, so its stream's token can hold in a copy that
// has others at their offsets.
func TestAnOlderCopyReloadsThePage(t *testing.T) {
	t.Parallel()
	s := startServer(t, t.TempDir())
	alice := join(t, s, "alice")
	alice.sees(".edge", "No messages yet. Say hello.")
	alice.filter(blocked("*/events"), blocked("*/seen"))
	s.kill()
	older := t.TempDir()
	check(t, os.CopyFS(older, os.DirFS(s.dir)))
	seed(t, older, time.Now(), []line{{"bob", "#general", "only in the copy"}})
	s.start()
	alice.say("not in the copy")
	alice.sees(stored, "not in the copy")
	alice.waitFor(outbox, 0)

	s.kill()
	alice.filter()
	s.dir = older
	alice.reloadsAfter(s.start)
	alice.waitForStatus("Connected")
	alice.say("in the copy")
	alice.sees(stored, "only in the copy", "in the copy")
}
