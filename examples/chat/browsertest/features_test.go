//go:build unix

package browsertest

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/braidlog/braid/examples/chat/internal/chat"
)

func TestEditDeleteAndSendLater(t *testing.T) {
	t.Parallel()
	s := startServer(t, t.TempDir())
	alice, bob := join(t, s, "alice"), join(t, s, "bob")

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
	alice.waitFor(editing, false)

	alice.activate(`[data-offset="0"] .delete`)
	alice.activate("dialog[open] .danger")
	alice.sees("#toast", "Deleted for everyone, and erased.")
	alice.sees(stored, "hello")
	bob.sees(stored, "hello")

	alice.schedule("tomorrow", time.Now().Add(24*time.Hour))
	alice.sees("#scheduled .text", "tomorrow")
	soon := chat.Draft{ID: "soon", Text: "in a moment", DeliverAt: time.Now().Add(300 * time.Millisecond)}
	s.call("POST", "alice/#general/messages", soon)
	bob.sees(stored, "hello", "in a moment")
	bob.sees("#scheduled li")
	alice.sees(stored, "hello", "in a moment")
	alice.sees("#scheduled .text", "tomorrow")
	alice.activate("#scheduled li:only-child .up")
	alice.sees("#scheduled li")

	bob.reload()
	bob.sees(stored, "hello", "in a moment", "tomorrow")
}

// afterSaying starts a chat in which alice has one stored message.
func afterSaying(t *testing.T, text string) (*server, *user) {
	t.Helper()
	s := startServer(t, t.TempDir())
	alice := join(t, s, "alice")
	alice.say(text)
	alice.sees(stored, text)
	return s, alice
}

func TestAnEditThatIsBeingSavedTakesNoMoreText(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
	alice := join(t, startServer(t, t.TempDir()), "alice")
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
	t.Parallel()
	dir := t.TempDir()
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
	alice := join(t, s, "alice", phone(375, 667))

	alice.sees(".badge", "99+")
	alice.do(phone(800, 375))
	alice.waitFor(box("#unopened")+".width > 0", true)
	alice.do(phone(375, 667))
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
	alice.sees(".new + .message .text", all[0]) // on her first visit

	alice.activate("#jump")
	alice.pick("2024-03-02")
	alice.sees(stored, all[10:110]...)
	alice.waitFor(fmt.Sprintf("[%q, %q].includes(%s)", all[59], all[60], inView), true) // the day's heading takes a line

	// What arrives while she reads the past stays unread, and joins the page only after all before it.
	s.say("bob/#general", "news")
	alice.hasUnread(map[string]int{"#general": 1})
	alice.sees(stored, all[10:110]...)
	eval[int](alice, `document.getElementById("timeline").scrollTop = 1e6`)
	alice.sees(stored, all[10:160]...)
	alice.activate("#latest")
	alice.sees(stored, append(all[131:], "news")...)
	alice.hasUnread(map[string]int{})
}

func TestUpArrowAfterAJumpEditsTheLastMessage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	others := slices.Repeat([]line{{"bob", "#general", "filler"}}, 110)
	first, last := []line{{"alice", "#general", "her first"}}, []line{{"alice", "#general", "her last"}}
	lines := slices.Concat(first, others, last, others)
	seed(t, dir, time.Date(2024, time.March, 1, 12, 0, 0, 0, time.UTC), lines)
	alice := join(t, startServer(t, dir), "alice")
	alice.activate("#jump")
	alice.pick("2024-03-01")
	alice.waitFor(inView, "her first")

	alice.activate("#text")
	alice.press(kb.ArrowUp)
	alice.waitFor(composed, "her last")
	alice.waitFor(shows(`[data-offset="111"]`), true)

	alice.press("/", kb.ModifierCtrl)
	alice.write("FIRST her")
	alice.sees("#hits .text", "her first")
	alice.activate("#hits button")
	alice.waitFor(shows(`[data-offset="0"]`), true)

	alice.activate("#jump")
	alice.pick("2025-01-01")
	alice.sees("#toast", "There are no messages from that date on.")
	alice.waitFor(shows(`[data-offset="221"]`), true)
}

// shows says whether the timeline has been scrolled to an element.
func shows(selector string) string {
	return fmt.Sprintf("Boolean(document.querySelector(%q)) && %s.bottom > %s.top && %[2]s.top < %[3]s.bottom",
		selector, box(selector), box("#timeline"))
}

func TestDeletingAMessageEndsItsEdit(t *testing.T) {
	t.Parallel()
	s, alice := afterSaying(t, "one")
	alice.write("a draft")
	alice.activate(".message .edit")
	alice.waitFor(composed, "one")
	alice.activate(".message .delete")
	alice.activate("dialog[open] .danger")
	alice.waitFor(editing, false)
	alice.waitFor(composed, "a draft")

	// Another tab deletes one while this is in another conversation.
	s.call("POST", "alice/#general/messages", chat.Draft{ID: "two", Text: "two"})
	alice.sees(stored, "two")
	alice.activate(".message .edit")
	alice.open("#art")
	s.call("DELETE", "alice/#general/messages/two", nil)
	alice.sees(`.entry[data-name="#general"] .preview`, "No messages yet")
	alice.open("#general")
	alice.waitFor(editing, false)
	alice.waitFor(composed, "a draft")
}

func TestSchedulingAndCancelling(t *testing.T) {
	t.Parallel()
	alice := join(t, startServer(t, t.TempDir()), "alice")
	alice.open("@bob")
	for i, text := range []string{"one", "two", "three"} {
		alice.schedule(text, time.Now().Add(time.Duration(i+1)*time.Hour))
	}
	alice.open("#general")
	alice.waitFor(outbox, 0)
	alice.sees(`.entry[data-name="@bob"] .preview`, "Scheduled: one")
	alice.open("@bob")
	alice.sees("#scheduled .text", "one", "two", "three")

	// The second click comes when the first has had its full effect.
	place := eval[struct{ X, Y float64 }](alice, box("#scheduled li:last-child .close svg")+".toJSON()")
	alice.do(chromedp.MouseClickXY(place.X, place.Y))
	alice.sees("#scheduled .cancelled time", "Cancelled")
	alice.do(chromedp.MouseClickXY(place.X, place.Y, chromedp.ClickCount(2)))
	alice.sees("#scheduled .cancelled .text", "three")
	alice.sees("#scheduled li:not(.cancelled) .text", "one", "two")
	alice.activate("#scheduled .undo")
	alice.sees("#scheduled li:not(.cancelled) .text", "one", "two", "three")

	// The time passes while the dialog is open.
	alice.activate("#text")
	alice.write("too late")
	alice.activate("#later")
	alice.skip(2 * time.Hour)
	alice.activate("dialog[open] .primary")
	alice.waitFor(`document.querySelector("dialog[open] input")?.validationMessage`, "Pick a time that is still to come.")
	alice.waitFor(composed, "too late")
}

func TestReadStateSearchAndExpiryAcrossTabs(t *testing.T) {
	t.Parallel()
	s := startServer(t, t.TempDir())
	desk, pocket := join(t, s, "alice"), join(t, s, "alice", phone(320, 568))
	s.say("bob/@alice", "lunch at one?")
	pocket.hasUnread(map[string]int{"@bob": 1})
	desk.press("/", kb.ModifierCtrl)
	desk.write("lunch")
	desk.sees("#hits .source", "bob in @bob")
	desk.activate("#hits button")
	desk.sees(stored, "lunch at one?")
	pocket.hasUnread(map[string]int{})

	desk.activate("#timer")
	desk.pick("300")
	desk.sees("#lifetime", "5 minutes")
	desk.say("fleeting")
	pocket.open("@bob")
	pocket.sees(".bubble:has(.expiry) .text", "fleeting")
	pocket.skip(5 * time.Minute)
	pocket.sees(stored, "lunch at one?")
	pocket.waitFor(`document.body.textContent.includes("fleeting")`, false)

	// This one expires with no move of any clock.
	s.call("POST", "bob/@alice/messages", chat.Draft{ID: "brief", Text: "brief", Lifetime: 1})
	s.say("bob/@alice", "last")
	desk.sees(stored, "lunch at one?", "fleeting", "last")
}

func TestLongTextsLinksAndMidnight(t *testing.T) {
	t.Parallel()
	s := startServer(t, t.TempDir())
	s.say("bob/#design", "hello")
	alice := join(t, s, "alice")
	alice.do(chromedp.Navigate("about:blank"), chromedp.Navigate("http://"+s.addr+"/#design"))
	alice.sees("#title", "#design")
	alice.sees(".new + .message .text", "hello")

	alice.say(strings.Repeat("🧶", 5000))
	alice.sees("#count.over", "5,000 / 4,000")
	alice.sees("#toast", "Not sent: a message has at most 4,000 characters.")
	alice.waitFor("[..."+composed+"].length", 5000)
	eval[bool](alice, `!document.getElementById("text").select()`)
	alice.say(strings.Repeat("🧶", 4000))
	alice.sees(stored, "hello", strings.Repeat("🧶", 4000))

	alice.waitFor(outbox, 0)
	alice.skip(24 * time.Hour)
	alice.waitFor(textsOf(".divider:not(.new)")+".at(-1)", "Yesterday")
}

// firstLetter gives the place of the first character of an element's text.
func firstLetter(selector string) string {
	return fmt.Sprintf(`((text) => {
		const range = new Range();
		range.setStart(text, 0);
		range.setEnd(text, 1);
		return range.getBoundingClientRect();
	})(document.querySelector(%q).firstChild)`, selector)
}

func TestRightToLeftOnASmallPhone(t *testing.T) {
	t.Parallel()
	s := startServer(t, t.TempDir())
	hebrew := strings.Repeat("שלום עולם ", 7) + "סוף"
	s.say("bob/#general", hebrew)
	alice := join(t, s, "alice", phone(320, 568))
	const preview = ".entry .text"
	alice.waitFor(fmt.Sprintf("Math.abs(%s.right - %s.right) < 2", firstLetter(preview), box(preview)), true)

	alice.open("#general")
	lines := `[...document.querySelector(".message .text").getClientRects()]`
	alice.waitFor(lines+".length > 1", true)
	alice.waitFor(fmt.Sprintf("Math.abs(%s.at(-1).right - %s.right) < 2", lines, firstLetter(stored)), true)
	alice.activate("#text")
	alice.write("مرحبا")
	alice.waitFor(`getComputedStyle(document.getElementById("text")).direction`, "rtl")

	alice.activate("#later")
	const field = "#later-dialog input"
	alice.waitFor(fmt.Sprintf("%s.right <= %s.right && %[2]s.right <= 320", box(field), box("#later-dialog")), true)
	shown := eval[float64](alice, box(field)+".width")
	eval[string](alice, fmt.Sprintf(`document.querySelector(%q).style.width = "max-content"`, field))
	needed := eval[float64](alice, box(field)+".width")
	if shown < needed {
		t.Fatalf("the field for the time is %v px wide, and needs %v", shown, needed)
	}
}
