//go:build unix

package browsertest

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestEditDeleteAndSendLater(t *testing.T) {
	browser := startBrowser(t)
	s := startServer(t, t.TempDir())
	alice, bob := join(browser, t, s, "alice"), join(browser, t, s, "bob")

	alice.say("a secret", "helo")
	alice.sees(stored, "a secret", "helo")
	alice.sees(".message:last-child .note", "Seen by bob")
	alice.press(kb.ArrowUp)
	alice.waitFor(composed, "helo")
	alice.press(kb.Backspace)
	alice.enter("lo")
	bob.sees(stored, "a secret", "hello")
	bob.sees(".edited", "edited")
	bob.sees(".message button")
	alice.waitFor(`document.getElementById("editing").hidden`, true)

	alice.activate(`[data-offset="0"] .delete`)
	alice.activate("dialog[open] .danger")
	alice.sees("#toast", "Deleted for everyone, and erased.")
	alice.sees(stored, "hello")
	bob.sees(stored, "hello")

	schedule := func(text string, at time.Time) {
		alice.activate("#text")
		alice.write(text)
		alice.activate("#later")
		alice.pick(at.UTC().Format("2006-01-02T15:04:05"))
	}
	schedule("tomorrow", time.Now().Add(24*time.Hour))
	alice.sees("#scheduled .text", "tomorrow")
	schedule("in a moment", time.Now().Add(2*time.Second))
	bob.sees(stored, "hello", "in a moment")
	bob.sees("#scheduled li")
	alice.sees("#scheduled .text", "tomorrow")
	alice.activate("#scheduled li:last-child button") // her list may yet be redrawn with the other message first
	alice.sees("#scheduled li")

	bob.reload()
	bob.sees(stored, "hello", "in a moment")
}

// afterSaying starts a chat in which alice has one stored message.
func afterSaying(t *testing.T, text string) (*server, *user) {
	t.Helper()
	browser := startBrowser(t)
	s := startServer(t, t.TempDir())
	alice := join(browser, t, s, "alice")
	alice.say(text)
	alice.sees(stored, text)
	return s, alice
}

func TestAnEditThatIsBeingSavedTakesNoMoreText(t *testing.T) {
	s, alice := afterSaying(t, "one")
	alice.press(kb.ArrowUp)
	alice.waitFor(composed, "one")

	s.freeze()
	alice.enter(" edited")
	alice.enter(" and more")
	alice.waitFor(composed, "one edited")
	s.thaw()
	alice.waitFor(composed, "")
	alice.say("two")
	alice.sees(stored, "one edited", "two")
}

func TestAnEditOutlivesLeavingItsConversation(t *testing.T) {
	s, alice := afterSaying(t, "one")
	alice.write("a draft")
	alice.activate(`[data-offset="0"] .edit`)
	alice.waitFor(composed, "one")
	alice.write(" edited")

	alice.open("#art")
	alice.waitFor(composed, "")
	alice.open("#general")
	alice.waitFor(composed, "one edited")
	alice.reload()
	alice.waitFor(composed, "one edited")

	s.freeze()
	alice.say(" twice")
	alice.press("k", kb.ModifierCtrl)
	alice.enter("#art")
	alice.sees("#title", "#art")
	s.thaw()
	alice.sees(".edge", "No messages yet. Say hello.")
	alice.open("#general")
	alice.sees(stored, "one edited twice")
	alice.waitFor(composed, "a draft")
}

func TestAnEditWhoseAnswerIsLostCanBeTakenBack(t *testing.T) {
	_, alice := afterSaying(t, "one")
	alice.press(kb.ArrowUp)
	alice.waitFor(composed, "one")
	eval[bool](alice, `{ const send = fetch; fetch = (...request) => send(...request).then(() => new Promise(() => {})); true }`)
	alice.enter("!")
	alice.sees(stored, "one!")

	alice.reload()
	alice.waitFor(composed, "one!")
	alice.do(chromedp.Focus(chromedp.CSS("#text")))
	alice.press(kb.Backspace)
	alice.enter("")
	alice.sees(stored, "one")
}

// The page's rule for names can be wider than the server's, since browsers know newer letters.
func TestARefusedNameLeadsBackToTheWelcome(t *testing.T) {
	browser := startBrowser(t)
	alice := join(browser, t, startServer(t, t.TempDir()), "alice")
	eval[bool](alice, `!sessionStorage.setItem("user", "No Name")`)
	alice.do(chromedp.Reload())
	alice.waitFor(`document.getElementById("name").validationMessage.includes("invalid name")`, true)
	alice.waitFor("document.activeElement.id", "name")
	alice.enter("alice")
	alice.waitForStatus("Connected")
}

// inView names the first message that shows in the timeline.
const inView = `[...document.querySelectorAll(".message .text")].find((node) =>
	node.getBoundingClientRect().bottom > document.getElementById("timeline").getBoundingClientRect().top)?.textContent`

func TestScrollBackAndJumpOnAPhone(t *testing.T) {
	browser, dir := startBrowser(t), t.TempDir()
	var all []string
	for day := 1; day <= 3; day++ {
		var lines []line
		for i := range 60 {
			all = append(all, fmt.Sprintf("day %d, message %d", day, i))
			lines = append(lines, line{"bob", "#general", all[len(all)-1]})
		}
		seed(t, dir, time.Date(2024, time.March, day, 12, 0, 0, 0, time.UTC), lines)
	}
	s := startServer(t, dir)
	alice := join(browser, t, s, "alice", chromedp.EmulateViewport(375, 667, chromedp.EmulateMobile))

	alice.sees(".badge", "99+")
	alice.do(chromedp.Click(chromedp.CSS(".entry")))
	alice.sees(stored, all[130:]...)
	alice.hasUnread(map[string]int{})
	alice.waitFor("document.documentElement.scrollWidth", 375)
	for _, page := range []struct{ top, newTop int }{{130, 80}, {80, 30}, {30, 0}} {
		place := fmt.Sprintf(`document.querySelector('[data-offset="%d"] .text').getBoundingClientRect().top`, page.top)
		before := eval[float64](alice, `document.getElementById("timeline").scrollTop = 0, `+place)
		alice.sees(stored, all[page.newTop:]...)
		if after := eval[float64](alice, place); math.Abs(after-before) > 2 {
			t.Fatalf("loading earlier messages moved %q from %v to %v", all[page.top], before, after)
		}
	}

	alice.activate("#jump")
	alice.pick("2024-03-02")
	alice.sees(stored, all[10:110]...)
	alice.waitFor(fmt.Sprintf("[%q, %q].includes(%s)", all[59], all[60], inView), true) // the day's heading takes a line

	// What arrives while she reads the past stays unread, and joins the page only after all before it.
	join(browser, t, s, "bob").say("news")
	alice.hasUnread(map[string]int{"#general": 1})
	alice.sees(stored, all[10:110]...)
	eval[int](alice, `document.getElementById("timeline").scrollTop = 1e6`)
	alice.sees(stored, all[10:160]...)
	alice.activate("#latest")
	alice.sees(stored, append(all[131:], "news")...)
	alice.hasUnread(map[string]int{})
}
