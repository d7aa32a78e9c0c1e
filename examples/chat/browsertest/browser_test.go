//go:build unix

package browsertest

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// waitTimeout bounds each wait. Only a failing test waits that long.
const waitTimeout = 45 * time.Second

// findBrowser returns the program that a variable names, or else the first of some names on the PATH.
func findBrowser(t *testing.T, variable string, names ...string) string {
	t.Helper()
	for _, name := range append([]string{os.Getenv(variable)}, names...) {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	missing := fmt.Sprintf("%s is not on the PATH: install it, or set %s to its path", names[0], variable)
	if os.Getenv("CI") != "" {
		t.Fatal(missing)
	}
	t.Skip(missing)
	return ""
}

const maxIdleWindows = 16

// chromium is the browser that all tests share. TestMain ends it.
var chromium struct {
	start sync.Once
	ctx   context.Context
	err   error
	quit  context.CancelFunc
	idle  chan context.Context // windows that a test has finished with; opening one costs more than most tests
}

// unusedFeatures would start processes that no test needs, or keep a page after its test.
var unusedFeatures = []string{
	"Translate", "BackForwardCache", "ProactivelySwapBrowsingInstance", "SpareRendererForSitePerProcess",
	"InitialWebUI", "WebUIReloadButton", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "PreloadTopChromeWebUI",
}

// sharedBrowser returns a Chromium that can reach nothing but 127.0.0.1. The driver's defaults turn off
// background networking, and the sandbox for root alone.
func sharedBrowser(t *testing.T) context.Context {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(findBrowser(t, "CHROMIUM", "chromium", "chromium-browser", "google-chrome")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-domain-reliability", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-features", strings.Join(unusedFeatures, ",")),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	chromium.start.Do(func() {
		chromium.idle = make(chan context.Context, maxIdleWindows)
		var allocator context.Context
		allocator, chromium.quit = chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
		chromium.ctx, _ = chromedp.NewContext(allocator) // which ends with the allocator
		chromium.err = chromedp.Do(chromium.ctx)
	})
	check(t, chromium.err)
	return chromium.ctx
}

//go:embed testdata/clock.js
var clockScript string

// takeWindow returns a blank window with storage of its own.
func takeWindow(t *testing.T) context.Context {
	t.Helper()
	browser := sharedBrowser(t)
	select {
	case ctx := <-chromium.idle:
		return ctx
	default:
	}
	ctx, _ := chromedp.NewContext(browser, chromedp.WithNewBrowserContext()) // which ends with the browser
	check(t, chromedp.Do(ctx))
	_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "UTC"})
	check(t, err)
	_, err = chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument,
		page.AddScriptToEvaluateOnNewDocumentParams{Source: clockScript})
	check(t, err)
	return ctx
}

// leave empties the user's window for another test, or closes it if this one may have left it in any state.
func (u *user) leave() {
	if u.t.Failed() {
		_ = chromedp.Cancel(u.ctx)
		return
	}
	u.reloadsAfter(func() {
		eval[bool](u, `onpagehide = null, sessionStorage.clear(), localStorage.clear(), !location.replace("about:blank")`)
	})
	select {
	case chromium.idle <- u.ctx:
	default: // It stays blank until the browser ends.
	}
}

// A user is a window that shows the chat.
type user struct {
	t    *testing.T
	ctx  context.Context
	name string
}

func join(t *testing.T, s *server, name string, device ...chromedp.Action[chromedp.Void]) *user {
	t.Helper()
	u := &user{t, takeWindow(t), name}
	t.Cleanup(u.leave)
	u.watchConsole()
	u.do(chromedp.EmulateViewport(1000, 700), chromedp.Steps(device...), chromedp.Navigate("http://"+s.addr))
	u.waitFor("document.activeElement.id", "name")
	u.enter(name)
	u.waitForStatus("Connected")
	return u
}

func phone(width, height int64) chromedp.Action[chromedp.Void] {
	return chromedp.EmulateViewport(width, height, chromedp.EmulateMobile)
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
		const deadline = performance.now() + %d;
		(function look() {
			const got = JSON.stringify((%s) ?? null);
			if (got === JSON.stringify(%s)) resolve("");
			else if (performance.now() > deadline) resolve(got);
			else setTimeout(look, 20);
		})();
	})`, (waitTimeout-5*time.Second).Milliseconds(), expression, wanted))
	if got != "" {
		u.t.Fatalf("%s: %s\n got %s\nwant %s", u.name, expression, got, wanted)
	}
}

// skip moves the page's clock on.
func (u *user) skip(d time.Duration) {
	u.t.Helper()
	eval[bool](u, fmt.Sprintf("!skip(%d)", d.Milliseconds()))
}

// box gives an element's place in the window.
func box(selector string) string {
	return fmt.Sprintf("document.querySelector(%q).getBoundingClientRect()", selector)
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
	editing  = `!document.getElementById("editing").hidden`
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

// pick confirms the open dialog with a value, which it sets at once since fields for dates take keys in the locale's order.
func (u *user) pick(value string) {
	u.t.Helper()
	eval[bool](u, fmt.Sprintf(`{
		const field = document.querySelector("dialog[open] :is(input, select)");
		field.value = %q;
		field.dispatchEvent(new Event("input"));
	}`, value))
	u.activate("dialog[open] .primary")
}

const fieldTime = "2006-01-02T15:04"

func (u *user) schedule(text string, at time.Time) {
	u.t.Helper()
	u.do(chromedp.Focus(chromedp.CSS("#text")))
	u.write(text)
	u.activate("#later")
	u.pick(at.UTC().Format(fieldTime))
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
