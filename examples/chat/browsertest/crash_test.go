//go:build unix

package browsertest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const markup = `<script>window.ran = true</script><img src=x onerror="window.ran = true"> &amp;`

// loseAnswer does something, and keeps from the page the server's answer to the request with a URL that matches
// a pattern. It returns once the server has answered, with a function that then breaks the connection.
func (u *user) loseAnswer(pattern string, do func()) (drop func()) {
	u.t.Helper()
	u.waitFor(outbox, 0)
	paused := chromedp.Events(u.ctx, fetch.RequestPaused)
	_, err := chromedp.Call(u.ctx, fetch.Enable, fetch.EnableParams{
		Patterns: []*fetch.RequestPattern{{URLPattern: pattern, RequestStage: fetch.RequestStageResponse}},
	})
	check(u.t, err)
	do()
	for answer, err := range paused {
		check(u.t, err)
		if answer.ResponseStatusCode != http.StatusNoContent {
			u.t.Fatalf("held back the answer %d to a %s", answer.ResponseStatusCode, answer.Request.Method)
		}
		drop = func() {
			_, err := chromedp.Call(u.ctx, fetch.FailRequest, fetch.FailRequestParams{
				RequestID: answer.RequestID, ErrorReason: network.ErrorReasonConnectionReset,
			})
			check(u.t, err)
			_, err = chromedp.Call(u.ctx, fetch.Disable, struct{}{})
			check(u.t, err)
		}
		break
	}
	return drop
}

// inOrder requires that a conversation is exactly what two users sent, each one's in their own order.
func inOrder(t *testing.T, got, one, other []string) {
	t.Helper()
	for _, sent := range [][]string{one, other} {
		own := slices.DeleteFunc(slices.Clone(got), func(text string) bool { return !slices.Contains(sent, text) })
		if !slices.Equal(own, sent) || len(got) != len(one)+len(other) {
			t.Fatalf("got %q, want a merge of %q and %q", got, one, other)
		}
	}
}

// agree waits until both users' outboxes are empty and they show the same n messages, and returns those.
func agree(alice, bob *user, n int) []string {
	alice.t.Helper()
	alice.waitFor(outbox, 0)
	bob.waitFor(outbox, 0)
	alice.waitFor(textsOf(stored)+".length", n)
	texts := eval[[]string](alice, textsOf(stored))
	bob.sees(stored, texts...)
	return texts
}

func TestKillMidConversation(t *testing.T) {
	t.Parallel()
	s := startServer(t, t.TempDir())
	alice, bob := join(t, s, "alice"), join(t, s, "bob")

	alice.open("@bob")
	alice.say("psst", "over here")
	alice.open("#general")
	alice.say("hello")
	bob.sees(stored, "hello")
	bob.say(markup)
	before := agree(alice, bob, 2)
	bob.hasUnread(map[string]int{"@alice": 2})

	// One send is stored but never answered. The other reaches the server's socket and no further.
	drop := alice.loseAnswer("*/messages", func() { alice.say("stored, not answered") })
	s.freeze()
	bob.say("sent, not stored")
	bob.sees(pending, "sent, not stored")
	s.kill()
	drop()

	alice.waitForStatus("Reconnecting…")
	bob.waitForStatus("Reconnecting…")
	alice.say("alice, while down")
	bob.say("bob, while down", "bob, still down")
	alice.waitFor(outbox, 2)
	bob.sees(pending, "sent, not stored", "bob, while down", "bob, still down")
	for u, conversation := range map[*user]string{alice: "@bob", bob: "#art"} {
		u.press("k", kb.ModifierCtrl)
		u.enter(conversation)
		u.sees("#title", conversation)
		u.say("elsewhere, while down")
		u.sees(pending, "elsewhere, while down")
		u.sees(".note", "Waiting for the server…")
		u.activate(`.entry[data-name="#general"]`)
		u.sees("#title", "#general")
	}
	bob.sees(`.entry[data-name="#art"] .preview`, "Waiting: elsewhere, while down")
	s.start()

	all := agree(alice, bob, 7)
	if want := []string{"hello", markup, "stored, not answered"}; !slices.Equal(all[:3], want) || !slices.Equal(before, want[:2]) {
		t.Fatalf("got %q and then %q, want them to start as %q does", before, all, want)
	}
	inOrder(t, all[3:], []string{"alice, while down"}, []string{"sent, not stored", "bob, while down", "bob, still down"})
	for range 2 { // as the pages have followed it, and then as the store tells it afresh
		for u, unread := range map[*user]map[string]int{alice: {}, bob: {"@alice": 3}} {
			u.sees(".message .text", all...)
			u.hasUnread(unread)
			u.waitFor(`[window.ran, document.querySelector("#app script, .message img, .entry img")]`, []any{nil, nil})
			u.reload()
		}
	}
	alice.sees(`.entry[data-name="#art"] .preview`, "Open to join")
	alice.open("#art")
	alice.sees(stored, "elsewhere, while down")
	bob.open("@alice")
	bob.sees(stored, "psst", "over here", "elsewhere, while down")
	bob.hasUnread(map[string]int{})
	s.interrupt()
}

// Here the kills land wherever they land, and the pages stay on one conversation, so that all they learn
// of the other user comes from the resumed stream.
func TestKillDuringBursts(t *testing.T) {
	t.Parallel()
	s := startServer(t, t.TempDir())
	alice, bob := join(t, s, "alice"), join(t, s, "bob")
	sent := map[*user][]string{}
	const rounds, burst = 3, 15
	for round := range rounds {
		s.freeze()
		for _, u := range []*user{alice, bob} {
			var texts []string
			for i := range burst {
				texts = append(texts, fmt.Sprintf("%s %d.%d", u.name, round, i))
			}
			sent[u] = append(sent[u], texts...)
			eval[bool](u, fmt.Sprintf(`%q.split(",").every((text) => {
				document.getElementById("text").value = text;
				return !document.getElementById("composer").requestSubmit();
			})`, strings.Join(texts, ",")))
		}
		s.thaw()
		alice.waitFor(fmt.Sprintf("%s <= %d", outbox, burst-2), true)
		s.kill()
		t.Logf("killed with %d and %d sends unanswered", eval[int](alice, outbox), eval[int](bob, outbox))
		s.start()
		inOrder(t, agree(alice, bob, (round+1)*2*burst), sent[alice], sent[bob])
	}
	alice.hasUnread(map[string]int{})
	bob.hasUnread(map[string]int{})
}

func TestALostAnswerToADeletionOrACancelIsAskedForAgain(t *testing.T) {
	t.Parallel()
	_, alice := afterSaying(t, "regretted")
	alice.activate(".message .delete")
	alice.loseAnswer("*/messages/*", func() { alice.activate("dialog[open] .danger") })()
	alice.sees("#toast", "Deleted for everyone, and erased.")

	alice.schedule("tomorrow", time.Now().Add(24*time.Hour))
	alice.sees("#scheduled .text", "tomorrow")
	alice.loseAnswer("*/scheduled/*", func() { alice.activate("#scheduled .close") })()
	alice.sees("#scheduled time", "Cancelled")
}

func TestAHungServerIsNoticedAndNoToastCoversTheBanner(t *testing.T) {
	t.Parallel()
	s := startServer(t, t.TempDir())
	alice := join(t, s, "alice", phone(320, 568))
	alice.open("#general")
	s.freeze()
	alice.skip(5 * time.Second)
	if status := eval[[]string](alice, textsOf("#status")); status[0] != "Reconnecting…" {
		t.Fatalf("after 5 s of silence, the status is %q", status)
	}

	alice.say(strings.Repeat("x", 4001))
	alice.waitFor(textsOf("#toast")+`[0].startsWith("Not sent")`, true)
	alice.waitFor(fmt.Sprintf("%[1]s.height > 0 && %[1]s.bottom <= %s.top", box("#offline"), box("#toast")), true)
	s.thaw()
	alice.waitForStatus("Connected")
}
