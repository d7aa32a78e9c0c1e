package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

func TestResendingStoresOnce(t *testing.T) {
	f := start(t)
	draft := chat.Draft{ID: "one", Text: "hello"}
	first := f.post("alice/#general", draft)
	equal(t, "first attempt", first, chat.Sent{Offset: new(braid.Offset(0))})
	f.restart()
	equal(t, "second attempt", f.post("alice/#general", draft), chat.Sent{Offset: first.Offset, Duplicate: true})

	f.post("bob/#general", draft) // an ID is its sender's own
	equal(t, "history", f.texts("bob/#general"), "hello hello")

	f.call(http.StatusNoContent, "DELETE", "alice/#general/messages/one", nil)
	f.restart()
	equal(t, "attempt after deletion is a duplicate", f.post("alice/#general", draft).Duplicate, true)
	equal(t, "history", f.texts("bob/#general"), "hello")
}

func TestTextAndNamesSurviveUnchanged(t *testing.T) {
	f := start(t)
	live := f.follow("bob", f.token())
	const text = "<script>alert(1)</script>\n\ndata: {}\r\n\x00 \u2028 שלום 🧶"
	f.post("zoë/#会議", chat.Draft{ID: "one", Text: text})
	equal(t, "event", live.expect(chat.KindMessage, "#会議").Message.Text, text)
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
		at := func(d time.Duration) string { return "?at=" + began.Add(d).UTC().Format(time.RFC3339) }
		for query, want := range map[string]string{
			"":                   "50 from 69 to 118, older true, newer false",
			"?before=69":         "50 from 18 to 68, older true, newer true",
			"?before=18":         "17 from 1 to 17, older false, newer true",
			"?after=100":         "18 from 101 to 118, older true, newer false",
			"?before=1":          "none",
			"?after=118":         "none",
			"?after=9999999":     "none",
			at(-time.Hour):       "50 from 1 to 50, older false, newer true",
			at(60 * time.Second): "50 from 61 to 110, older true, newer true",
			at(time.Hour):        "50 from 69 to 118, older true, newer false",
		} {
			got := "none"
			if p := get[chat.Page](f, "bob/#general/messages"+query); len(p.Messages) > 0 {
				n := len(p.Messages)
				got = fmt.Sprintf("%d from %s to %s, older %t, newer %t", n, p.Messages[0].Text, p.Messages[n-1].Text, p.Older, p.Newer)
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
	equal(t, "seen by", get[[]chat.Seen](f, "alice/#general/seen"), []chat.Seen{{User: "bob", Next: 2}})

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

func TestSendLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		in := func(d time.Duration) time.Time { return time.Now().Add(d).UTC() }
		soon := chat.Draft{ID: "soon", Text: "soon", DeliverAt: in(time.Minute)}
		never := chat.Draft{ID: "never", Text: "second-thoughts", DeliverAt: in(2 * time.Minute)}
		late := chat.Draft{ID: "late", Text: "while-it-was-down", DeliverAt: in(time.Hour)}
		for _, draft := range []chat.Draft{late, soon, never} {
			equal(t, "answer", f.post("alice/@bob", draft), chat.Sent{})
		}
		equal(t, "second attempt", f.post("alice/@bob", soon), chat.Sent{Duplicate: true})
		equal(t, "alice's list", get[[]chat.Draft](f, "alice/@bob/scheduled"), []chat.Draft{soon, never, late})
		equal(t, "bob's list", get[[]chat.Draft](f, "bob/@alice/scheduled"), []chat.Draft{})
		equal(t, "bob's inbox", f.unread("bob"), map[string]int64{"#general": 0})

		f.call(http.StatusNotFound, "DELETE", "bob/@alice/scheduled/never", nil)
		f.call(http.StatusNoContent, "DELETE", "alice/@bob/scheduled/never", nil)
		equal(t, "cancelled text on disk", f.onDisk(never.Text), false)

		time.Sleep(59 * time.Second)
		synctest.Wait()
		equal(t, "history a second early", f.texts("bob/@alice"), "")
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		equal(t, "history", f.texts("bob/@alice"), "soon")
		f.call(http.StatusNotFound, "DELETE", "alice/@bob/scheduled/soon", nil)
		equal(t, "attempt after delivery is a duplicate", f.post("alice/@bob", soon).Duplicate, true)

		f.stop()
		time.Sleep(time.Hour)
		f.open()
		equal(t, "history", f.texts("bob/@alice"), "soon while-it-was-down")
		equal(t, "unread", [2]int64{f.unread("bob")["@alice"], f.unread("alice")["@bob"]}, [2]int64{2, 0})
		f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/late", nil)
		equal(t, "text that was scheduled, sent and deleted on disk", f.onDisk(late.Text), false)
	})
}
