package main

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

func TestEachChangeIsAnEvent(t *testing.T) {
	f := start(t)
	f.say("alice/@bob", "earlier")
	alice, bob := f.follow("alice", f.token()), f.follow("bob", f.token())

	f.say("alice/@bob", "one")
	equal(t, "text", alice.expect(chat.KindMessage, "@bob").Message.Text, "one")
	equal(t, "message", *bob.expect(chat.KindMessage, "@alice").Message, get[chat.Page](f, "bob/@alice/messages").Messages[1])

	f.call(http.StatusNoContent, "PUT", "bob/@alice/seen", readRequest{2})
	equal(t, "seen", *alice.expect(chat.KindSeen, "@bob").Seen, chat.Seen{User: "bob", Next: 2})
	bob.expect(chat.KindSeen, "@alice")

	f.post("alice/@bob", chat.Draft{ID: "later", Text: "later", DeliverAt: time.Now().Add(time.Hour)})
	alice.expect(chat.KindScheduled, "@bob") // and bob hears nothing of it

	f.call(http.StatusNoContent, "PUT", "alice/@bob/messages/one", editRequest{"won"})
	equal(t, "edit", *bob.expect(chat.KindEdit, "@alice").Edit, chat.Edit{ID: "one", Author: "alice", Text: "won", Revision: 1})

	f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/one", nil)
	equal(t, "deleted", bob.expect(chat.KindDeleted, "@alice").Deleted, []braid.OffsetRange{{First: 1, Last: 1}})
}

func TestAStreamResumesFromItsToken(t *testing.T) {
	f := start(t)
	live := f.follow("bob", f.token())
	f.say("alice/#general", "one", "two")
	live.next()
	token := live.next().Token

	f.say("alice/#general", "three", "regretted")
	f.call(http.StatusNoContent, "DELETE", "alice/#general/messages/one", nil)
	f.call(http.StatusNoContent, "DELETE", "alice/#general/messages/regretted", nil)
	f.restart()
	f.say("alice/#general", "four")

	// A browser that connects again by itself repeats the old URL, with the newer token in a header.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Last-Event-ID", string(token))
		f.handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	for _, resumed := range []stream{f.follow("bob", token), followAt(t, server.URL, "bob", "")} {
		texts, gone := "", map[braid.Offset]bool{}
		for !strings.HasSuffix(texts, "four") {
			event := resumed.next()
			if event.Message != nil {
				texts += " " + event.Message.Text
			}
			for _, r := range event.Deleted {
				for offset := r.First; offset <= r.Last; offset++ {
					gone[offset] = true
				}
			}
		}
		equal(t, "messages", texts, " three four")
		equal(t, "deleted offsets", gone, map[braid.Offset]bool{0: true, 3: true})
	}
}

func TestAForeignTokenResetsTheClient(t *testing.T) {
	f := start(t)
	for _, token := range []braid.Token{"nonsense", start(t).token()} {
		for _, method := range []string{"GET", "HEAD"} {
			f.call(http.StatusGone, method, "bob/events?after="+string(token), nil)
		}
	}
}

func TestARequestForAnotherStoreChangesNothing(t *testing.T) {
	f, foreign := start(t), start(t).token()
	f.say("alice/#general", "unread")
	f.say("bob/#general", "kept")
	f.post("bob/#general", chat.Draft{ID: "later", Text: "later", DeliverAt: time.Now().Add(time.Hour)})
	requests := []struct{ method, path, body string }{
		{"GET", "inbox", ""},
		{"HEAD", "events", ""},
		{"GET", "#general/messages", ""},
		{"POST", "#general/messages", `{"id": "new", "text": "new"}`},
		{"PUT", "#general/messages/kept", `{"text": "edited"}`},
		{"DELETE", "#general/messages/kept", ""},
		{"GET", "#general/seen", ""},
		{"PUT", "#general/seen", `{"next": 1}`},
		{"GET", "#general/scheduled", ""},
		{"DELETE", "#general/scheduled/later", ""},
	}
	statuses := func(token braid.Token) (all []int) {
		for _, c := range requests {
			r := request(c.method, "/api/bob/"+c.path, c.body)
			r.Header.Set("Last-Event-ID", string(token))
			all = append(all, f.serve(r).Code)
		}
		return all
	}

	equal(t, "statuses with another store's token", statuses(foreign), slices.Repeat([]int{http.StatusGone}, len(requests)))
	equal(t, "history", f.texts("bob/#general"), "unread kept")
	equal(t, "inbox", f.unread("bob"), map[string]int64{"#general": 1})
	equal(t, "scheduled", len(get[[]chat.Draft](f, "bob/#general/scheduled")), 1)
	equal(t, "statuses with its own", statuses(f.token()), []int{200, 200, 200, 200, 204, 204, 200, 204, 200, 204})
}

func TestADirectConversationStaysBetweenItsTwoUsers(t *testing.T) {
	f := start(t)
	outsiders := map[string]stream{}
	for _, user := range []string{"carol", "ali", "bobby"} {
		outsiders[user] = f.follow(user, "")
	}
	f.say("alice/@bob", "one", "two")
	f.post("alice/@bob", chat.Draft{ID: "later", Text: "later", DeliverAt: time.Now().Add(time.Hour)})
	f.call(http.StatusNoContent, "PUT", "bob/@alice/seen", readRequest{1})
	f.call(http.StatusNoContent, "PUT", "alice/@bob/messages/one", editRequest{"won"})
	f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/two", nil)
	f.say("alice/#general", "public")

	for user, live := range outsiders {
		live.expect(chat.KindMessage, "#general")
		f.follow(user, "").expect(chat.KindMessage, "#general")
		equal(t, "inbox", f.unread(user), map[string]int64{"#general": 1})
		equal(t, "history", f.texts(user+"/@alice")+f.texts(user+"/@bob"), "")
		for _, name := range []string{"@alice:bob", "#alice:bob", "edits%2F@alice:bob"} {
			f.call(http.StatusBadRequest, "GET", user+"/"+name+"/messages", nil)
		}
	}
}
