//go:build unix

package browsertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// waitTimeout bounds each wait. Only a failing test waits that long.
const waitTimeout = 45 * time.Second

func findChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const missing = "Chromium is not on the PATH: install it, or set CHROMIUM to its path"
	if os.Getenv("CI") != "" {
		t.Fatal(missing)
	}
	t.Skip(missing)
	return ""
}

// startBrowser starts a Chromium that can reach nothing but 127.0.0.1. The driver's defaults turn off
// background networking, and the sandbox for root alone.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(findChromium(t)),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-domain-reliability", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	allocator, release := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(release)
	browser, quit := chromedp.NewContext(allocator)
	t.Cleanup(quit)
	check(t, chromedp.Do(browser))
	return browser
}

// A user is a window with storage of its own.
type user struct {
	t    *testing.T
	ctx  context.Context
	name string
}

func join(browser context.Context, t *testing.T, s *server, name string, device ...chromedp.Action[chromedp.Void]) *user {
	t.Helper()
	ctx, closeWindow := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	t.Cleanup(closeWindow)
	check(t, chromedp.Do(ctx))
	u := &user{t, ctx, name}
	u.watchConsole()
	_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "UTC"})
	check(t, err)
	u.do(chromedp.EmulateViewport(1000, 700), chromedp.Steps(device...), chromedp.Navigate("http://"+s.addr))
	u.waitFor("document.activeElement.id", "name")
	u.enter(name)
	u.waitForStatus("Connected")
	return u
}

// watchConsole fails the test on an uncaught exception, or on anything that the page's policy blocks.
func (u *user) watchConsole() {
	ctx, cancel := context.WithCancel(u.ctx)
	messages := chromedp.Console(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Type == "error" && m.Source != "network") {
				u.t.Errorf("%s's console: %s", u.name, m)
			}
		}
	})
	u.t.Cleanup(func() {
		cancel()
		watcher.Wait()
	})
}

func (u *user) do(steps ...chromedp.Action[chromedp.Void]) {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.ctx, waitTimeout)
	defer cancel()
	check(u.t, chromedp.Do(ctx, steps...))
}

func eval[T any](u *user, script string) T {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.ctx, waitTimeout)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		u.t.Fatalf("%s: %s: %v", u.name, script, err)
	}
	return value
}

// waitFor waits until an expression has a value, compared as JSON.
func (u *user) waitFor(expression string, want any) {
	u.t.Helper()
	wanted, err := json.Marshal(want)
	check(u.t, err)
	got := eval[string](u, fmt.Sprintf(`new Promise((resolve) => {
		const deadline = Date.now() + %d;
		(function look() {
			const got = JSON.stringify((%s) ?? null);
			if (got === JSON.stringify(%s)) resolve("");
			else if (Date.now() > deadline) resolve(got);
			else setTimeout(look, 20);
		})();
	})`, (waitTimeout-5*time.Second).Milliseconds(), expression, wanted))
	if got != "" {
		u.t.Fatalf("%s: %s\n got %s\nwant %s", u.name, expression, got, wanted)
	}
}

func textsOf(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].map((node) => node.textContent)", selector)
}

// sees waits until the elements that match a selector have exactly these texts.
func (u *user) sees(selector string, texts ...string) {
	u.t.Helper()
	u.waitFor(textsOf(selector), append([]string{}, texts...))
}

const (
	stored   = ".message:not(.pending) .text"
	pending  = ".message.pending .text"
	outbox   = "localStorage.length"
	composed = `document.getElementById("text").value`
)

func (u *user) waitForStatus(status string) {
	u.t.Helper()
	u.sees("#status", status)
}

// hasUnread waits for exactly these badges.
func (u *user) hasUnread(counts map[string]int) {
	u.t.Helper()
	u.waitFor(`Object.fromEntries([...document.querySelectorAll(".entry .badge")]
		.map((badge) => [badge.parentNode.dataset.name, +badge.textContent]).sort())`, counts)
}

func (u *user) press(key string, modifiers ...chromedp.Modifier) {
	u.t.Helper()
	u.do(chromedp.KeyEvent(key, chromedp.KeyModifiers(modifiers...)))
}

func (u *user) write(text string) {
	u.t.Helper()
	_, err := chromedp.Call(u.ctx, input.InsertText, input.InsertTextParams{Text: text})
	check(u.t, err)
}

// enter types into whatever has the focus, and presses Enter as a keyboard does: the key types nothing
// if the page prevents that.
func (u *user) enter(text string) {
	u.t.Helper()
	u.write(text)
	_, err := chromedp.Call(u.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{
		Type: input.DispatchKeyEventTypeKeyDown, Key: "Enter", Code: "Enter", Text: kb.Enter, WindowsVirtualKeyCode: 13,
	})
	check(u.t, err)
}

func (u *user) say(texts ...string) {
	u.t.Helper()
	u.do(chromedp.Focus(chromedp.CSS("#text")))
	for _, text := range texts {
		u.enter(text)
	}
}

// activate focuses a control and presses Enter. Unlike a click, that cannot miss one that moves.
func (u *user) activate(selector string) {
	u.t.Helper()
	u.waitFor(fmt.Sprintf("document.querySelector(%[1]q)?.focus(), document.activeElement.matches(%[1]q)", selector), true)
	u.enter("")
}

// pick confirms the open dialog with a date or a time, whose fields take keys in the locale's order.
func (u *user) pick(value string) {
	u.t.Helper()
	eval[bool](u, fmt.Sprintf(`{
		const field = document.querySelector("dialog[open] input");
		field.value = %q;
		field.dispatchEvent(new Event("input"));
	}`, value))
	u.activate("dialog[open] .primary")
}

func (u *user) open(conversation string) {
	u.t.Helper()
	u.press("k", kb.ModifierCtrl)
	u.enter(conversation)
	u.sees("#title", conversation)
	u.waitFor(textsOf(".edge")+`.includes("Loading…")`, false)
}

func (u *user) reload() {
	u.t.Helper()
	u.do(chromedp.Reload())
	u.waitForStatus("Connected")
}
