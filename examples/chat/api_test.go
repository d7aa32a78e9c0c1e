package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

func TestResendingStoresOnce(t *testing.T) {
	f := start(t)
	draft := chat.Draft{ID: "one", Text: "hello"}
	f.post("alice/#general", draft)
	f.restart()
	f.post("alice/#general", draft)
	equal(t, "history after a second attempt", f.texts("bob/#general"), "hello")

	f.post("bob/#general", draft) // an ID is its sender's own
	equal(t, "history", f.texts("bob/#general"), "hello hello")

	f.call(http.StatusNoContent, "DELETE", "alice/#general/messages/one", nil)
	f.restart()
	f.post("alice/#general", draft)
	equal(t, "history after an attempt that follows the deletion", f.texts("bob/#general"), "hello")
}

func TestTextAndNamesSurviveUnchanged(t *testing.T) {
	f := start(t)
	f.join("bob/#会議")
	live := f.follow("bob", f.token("bob"))
	const text = "<script>alert(1)</script>\n\ndata: {}\r\n\x00 \u2028 שלום 🧶"
	f.post("zoë/#会議", chat.Draft{ID: "one", Text: text})
	equal(t, "event", live.expect(braid.ChangeMessage, "#会議").Message.Text, text)
	equal(t, "history", f.texts("bob/#会議"), text)

	a, b := strings.Repeat("𠀀", 24), strings.Repeat("𠀁", 24) // the most bytes that names can have
	f.say(a+"/@"+b, "one")
	f.call(http.StatusNoContent, "PUT", a+"/@"+b+"/messages/one", editRequest{"two"})
	equal(t, "history", f.texts(b+"/@"+a), "two")
}

func TestHistoryPagesBothWaysAndByDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		began := time.Now()
		for i := range 120 {
			f.say("alice/#general", fmt.Sprint(i))
			time.Sleep(time.Second)
		}
		for _, id := range []string{"0", "60", "119"} {
			f.call(http.StatusNoContent, "DELETE", "alice/#general/messages/"+id, nil)
		}
		f.call(http.StatusNoContent, "PUT", "alice/#general/messages/61", editRequest{"61"})
		equal(t, "alice's last", get[[]chat.Message](f, "alice/#general/messages?mine")[0].Text, "118")
		equal(t, "bob's last", get[[]chat.Message](f, "bob/#general/messages?mine"), []chat.Message{})
		at := func(d time.Duration) string { return "?at=" + began.Add(d).UTC().Format(time.RFC3339) }
		for query, want := range map[string]string{
			"":                   "50 from 69 to 118, more true",
			"?before=69":         "50 from 18 to 68, more true",
			"?before=18":         "17 from 1 to 17, more false",
			"?after=100":         "18 from 101 to 118, more false",
			"?before=1":          "none",
			"?after=118":         "none",
			"?after=9999999":     "none",
			at(-time.Hour):       "50 from 1 to 50, more true",
			at(60 * time.Second): "50 from 61 to 110, more true",
			at(time.Hour):        "none",
		} {
			got := "none"
			if p := get[chat.Page](f, "bob/#general/messages"+query); len(p.Messages) > 0 {
				n := len(p.Messages)
				got = fmt.Sprintf("%d from %s to %s, more %t", n, p.Messages[0].Text, p.Messages[n-1].Text, p.More)
			}
			equal(t, "page "+query, got, want)
		}
	})
}

func TestUnreadAndSeenBy(t *testing.T) {
	f := start(t)
	equal(t, "a new store", f.unread("bob"), map[string]int64{"#general": 0})
	f.say("alice/#general", "a", "b", "c")
	f.say("bob/#general", "d")
	f.say("alice/#art", "e")
	f.say("alice/@bob", "f", "g")
	equal(t, "rooms", get[chat.Inbox](f, "bob/inbox").Rooms, []string{"#art", "#general"})
	equal(t, "bob, who is not in #art", f.unread("bob"), map[string]int64{"#general": 3, "@alice": 2})
	f.call(http.StatusNotFound, "PUT", "bob/#art/seen", readRequest{1})
	f.join("bob/#art")
	f.call(http.StatusNoContent, "PUT", "alice/#general/messages/a", editRequest{"an edit is not unread"})
	equal(t, "bob", f.unread("bob"), map[string]int64{"#general": 3, "#art": 1, "@alice": 2})
	equal(t, "alice", f.unread("alice"), map[string]int64{"#general": 1, "#art": 0, "@bob": 0})

	f.call(http.StatusNoContent, "PUT", "bob/#general/seen", readRequest{2})
	f.call(http.StatusNoContent, "PUT", "bob/#general/seen", readRequest{1}) // from a slower device
	f.call(http.StatusNoContent, "PUT", "bob/@alice/seen", readRequest{2})
	f.call(http.StatusNoContent, "DELETE", "alice/#art/messages/e", nil)
	f.say("alice/@bob", "h")
	f.restart()
	equal(t, "bob", f.unread("bob"), map[string]int64{"#general": 1, "@alice": 1})
	equal(t, "seen by", f.join("alice/#general"), chat.Seen{"alice": 0, "bob": 2})

	f.call(http.StatusNoContent, "DELETE", "alice/#general/messages/c", nil)
	equal(t, "bob, after a deletion", f.unread("bob")["#general"], 0)
}

func TestUnreadCountsStopAtAHundred(t *testing.T) {
	f := start(t)
	var b braid.Batch
	for i := range 150 {
		m := braid.Message{Key: fmt.Append(nil, i), Tag: "alice", Body: []byte("hello")}
		if i >= 120 {
			m.Tag = "bob"
		}
		check(t, b.Append("chat.messages", "#general", m))
	}
	_, err := f.store.Write(t.Context(), &b)
	check(t, err)
	equal(t, "unread", [2]int64{f.unread("alice")["#general"], f.unread("bob")["#general"]}, [2]int64{30, 100})
}

func TestANewMemberIsSentOnlyARoomsLastMessages(t *testing.T) {
	f := start(t)
	var b braid.Batch
	for i := range 150 {
		check(t, b.Append("chat.messages", "#art", braid.Message{Key: fmt.Append(nil, i), Body: []byte("hello")}))
	}
	_, err := f.store.Write(t.Context(), &b)
	check(t, err)
	live := f.follow("bob", f.token("bob"))
	equal(t, "seen", f.join("bob/#art"), chat.Seen{"bob": 50})
	equal(t, "first offset", live.until(braid.ChangeMessage).Message.Offset, 50)
}

func TestTheInboxHasTheMostRecentFirstWithItsCurrentText(t *testing.T) {
	f := start(t)
	f.say("alice/#art", "one")
	f.say("alice/@bob", "two")
	f.say("alice/#general", "three")
	f.call(http.StatusNoContent, "PUT", "alice/#art/messages/one", editRequest{"won"})
	var lines []string
	for _, s := range get[chat.Inbox](f, "alice/inbox").Conversations {
		lines = append(lines, s.Name+" "+s.Last.Text)
	}
	equal(t, "inbox", lines, []string{"#general three", "@bob two", "#art won"})
}

func TestDevicesReportReadingInAnyOrder(t *testing.T) {
	f := start(t)
	f.say("alice/@bob", "1", "2", "3", "4", "5", "6", "7", "8")
	var devices sync.WaitGroup
	for i := range 8 {
		devices.Go(func() {
			w := f.serve(request("PUT", "/api/bob/@alice/seen", fmt.Sprintf(`{"next": %d}`, 8-i)))
			if w.Code != http.StatusNoContent {
				t.Errorf("a report got %d %s", w.Code, w.Body)
			}
		})
	}
	devices.Wait()
	equal(t, "as alice is told", f.join("alice/@bob")["bob"], 8)
	equal(t, "as bob is told", f.join("bob/@alice")["bob"], 8)
}

func TestSearch(t *testing.T) {
	f := start(t)
	f.post("alice/#general", chat.Draft{ID: "1", Text: "Lunch, at ONE?"})
	f.post("alice/@bob", chat.Draft{ID: "2", Text: "lunch lunch for two"})
	f.post("alice/@carol", chat.Draft{ID: "3", Text: "a secret lunch"})
	f.post("alice/@bob", chat.Draft{ID: "4", Text: "lunch later", DeliverAt: time.Now().Add(time.Hour)})
	f.post("bob/#general", chat.Draft{ID: "5", Text: "Go言語の会議 שלום"})
	for query, want := range map[string]string{
		"lunch":      "@alice lunch lunch for two; #general Lunch, at ONE?",
		"one LUNCH!": "#general Lunch, at ONE?",
		"one two":    "",
		"lun":        "",
		"secret":     "",
		"?!":         "",
		"会議 go שלום": "#general Go言語の会議 שלום",
	} {
		equal(t, "hits for "+query, f.search("bob", query), want)
	}

	f.call(http.StatusNoContent, "PUT", "alice/#general/messages/1", editRequest{"Dinner at one"})
	f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/2", nil)
	equal(t, "hits for words that have gone", f.search("bob", "lunch"), "")
	equal(t, "hits for a word in both versions", f.search("bob", "one"), "#general Dinner at one")
}

func TestAMessageDisappearsWithItsEdits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		f.say("alice/@bob", "kept")
		f.post("alice/@bob", chat.Draft{ID: "now", Text: "fleeting", Lifetime: 10})
		later := chat.Draft{ID: "later", Text: "later", Lifetime: 10, DeliverAt: time.Now().Add(time.Hour).UTC()}
		f.post("alice/@bob", later)
		equal(t, "scheduled", get[[]chat.Draft](f, "alice/@bob/scheduled"), []chat.Draft{later})
		time.Sleep(9 * time.Second)
		f.call(http.StatusNoContent, "PUT", "alice/@bob/messages/now", editRequest{"passing"})
		equal(t, "history a second early", f.texts("bob/@alice"), "kept passing")

		time.Sleep(time.Second)
		equal(t, "history", f.texts("bob/@alice"), "kept")
		equal(t, "unread", f.unread("bob")["@alice"], 1)
		equal(t, "hits", f.search("bob", "passing")+f.search("bob", "fleeting"), "")
		f.call(http.StatusNotFound, "PUT", "alice/@bob/messages/now", editRequest{"too late"})

		time.Sleep(time.Until(later.DeliverAt) + 9*time.Second)
		synctest.Wait()
		equal(t, "on disk", f.onDisk("fleeting") || f.onDisk("passing"), false)
		equal(t, "history after the delivery", f.texts("bob/@alice"), "kept later")
		time.Sleep(time.Second)
		equal(t, "history at the end", f.texts("bob/@alice"), "kept")
	})
}

func TestSendNowSendsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		due := time.Now().Add(time.Minute)
		f.post("alice/@bob", chat.Draft{ID: "one", Text: "one", DeliverAt: due})
		f.post("alice/@bob", chat.Draft{ID: "brief", Text: "brief", DeliverAt: due, Lifetime: 10})
		f.call(http.StatusNoContent, "POST", "bob/@alice/scheduled/one", nil)
		equal(t, "history after bob has tried", f.texts("bob/@alice"), "")
		for _, id := range []string{"one", "brief", "one"} {
			f.call(http.StatusNoContent, "POST", "alice/@bob/scheduled/"+id, nil)
		}
		equal(t, "history", f.texts("bob/@alice"), "one brief")
		time.Sleep(10 * time.Second)
		equal(t, "history after the lifetime", f.texts("bob/@alice"), "one")
		time.Sleep(time.Minute)
		synctest.Wait()
		equal(t, "history after the time", f.texts("bob/@alice"), "one")
	})
}

func TestSendLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		in := func(d time.Duration) time.Time { return time.Now().Add(d).UTC() }
		soon := chat.Draft{ID: "soon", Text: "soon", DeliverAt: in(time.Minute)}
		never := chat.Draft{ID: "never", Text: "second-thoughts", DeliverAt: in(2 * time.Minute)}
		late := chat.Draft{ID: "late", Text: "while-it-was-down", DeliverAt: in(time.Hour)}
		for _, draft := range []chat.Draft{late, soon, never} {
			f.post("alice/@bob", draft)
		}
		f.post("alice/@bob", soon) // a repeat
		equal(t, "alice's list", get[[]chat.Draft](f, "alice/@bob/scheduled"), []chat.Draft{soon, never, late})
		equal(t, "bob's list", get[[]chat.Draft](f, "bob/@alice/scheduled"), []chat.Draft{})
		equal(t, "bob's inbox", f.unread("bob"), map[string]int64{"#general": 0})

		f.call(http.StatusNoContent, "DELETE", "bob/@alice/scheduled/never", nil) // He has no such message.
		listed := get[chat.Inbox](f, "alice/inbox").Conversations[1]
		equal(t, "alice's inbox", listed.Scheduled, []chat.Draft{soon, never, late})
		for range 2 {
			f.call(http.StatusNoContent, "DELETE", "alice/@bob/scheduled/never", nil)
		}
		equal(t, "cancelled text on disk", f.onDisk(never.Text), false)

		time.Sleep(59 * time.Second)
		synctest.Wait()
		equal(t, "history a second early", f.texts("bob/@alice"), "")
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		equal(t, "history", f.texts("bob/@alice"), "soon")
		f.call(http.StatusNotFound, "DELETE", "alice/@bob/scheduled/soon", nil)
		f.post("alice/@bob", soon) // a repeat after its delivery

		f.stop()
		time.Sleep(time.Hour)
		f.open()
		equal(t, "history", f.texts("bob/@alice"), "soon while-it-was-down")
		equal(t, "unread", [2]int64{f.unread("bob")["@alice"], f.unread("alice")["@bob"]}, [2]int64{2, 0})
		f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/late", nil)
		equal(t, "text that was scheduled, sent and deleted on disk", f.onDisk(late.Text), false)
	})
}
