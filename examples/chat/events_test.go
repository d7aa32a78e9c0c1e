package main

import (
	"net/http"
	"net/http/httptest"
	"os"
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
	f.join("alice/@bob")
	alice, bob := f.follow("alice", f.token("alice")), f.follow("bob", f.token("bob"))

	f.say("alice/@bob", "one")
	equal(t, "text", alice.expect(braid.ChangeMessage, "@bob").Message.Text, "one")
	stored := get[chat.Page](f, "bob/@alice/messages").Messages[1]
	equal(t, "message", *bob.expect(braid.ChangeMessage, "@alice").Message, stored)

	f.call(http.StatusNoContent, "PUT", "bob/@alice/seen", readRequest{2})
	equal(t, "receipt", alice.expect(braid.ChangeCursor, "@bob").Seen, chat.Seen{"bob": 2})
	equal(t, "his own cursor", bob.expect(braid.ChangeCursor, "@alice").Seen, chat.Seen{"bob": 2})

	f.post("alice/@bob", chat.Draft{ID: "later", Text: "later", DeliverAt: time.Now().Add(time.Hour)})
	alice.expect(braid.ChangeScheduled, "")
	bob.expect(braid.ChangeScheduled, "") // which does not say where

	f.call(http.StatusNoContent, "PUT", "alice/@bob/messages/one", editRequest{"won"})
	edit := chat.Message{ID: "one", Offset: 2, Author: "alice", Time: stored.Time, Text: "won", Edited: true}
	equal(t, "edit", *bob.expect(braid.ChangeMessage, "@alice").Message, edit)

	f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/one", nil)
	equal(t, "deleted", bob.expect(braid.ChangeDeleted, "@alice").Deleted, []braid.OffsetRange{{First: 1, Last: 2}})
}

func TestAStreamResumesFromItsToken(t *testing.T) {
	f := start(t)
	live := f.follow("bob", f.token("bob"))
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
	for _, token := range []braid.Token{"nonsense", start(t).token("bob")} {
		f.follow("bob", token).expect(braid.ChangeReset, "")
	}
}

// The copy knows the page's stream, but has other messages at the offsets that the page has read.
func TestARestoredStoreRefusesWhatItHasLost(t *testing.T) {
	f := start(t)
	before := f.token("bob")
	f.stop()
	backup := t.TempDir()
	check(t, os.CopyFS(backup, os.DirFS(f.dir)))
	f.open()
	f.say("alice/#general", "lost")
	read := get[chat.Page](f, "bob/#general/messages").Token

	restored := startIn(t, backup)
	restored.say("alice/#general", "unread", "too")
	r := request("PUT", "/api/bob/#general/seen", `{"next": 1}`)
	r.Header.Set("Chat-Tokens", string(before+" "+read))
	equal(t, "status", restored.serve(r).Code, http.StatusGone)
	equal(t, "unread", restored.unread("bob")["#general"], 2)
	restored.follow("bob", read).expect(braid.ChangeReset, "")
	restored.follow("bob", before).expect(braid.ChangeMessage, "#general")
}

func TestARequestForAnotherStoreChangesNothing(t *testing.T) {
	f, foreign := start(t), start(t).token("bob")
	f.say("alice/#general", "unread")
	f.say("bob/#general", "kept")
	f.post("bob/#general", chat.Draft{ID: "later", Text: "later", DeliverAt: time.Now().Add(time.Hour)})
	requests := []struct{ method, path, body string }{
		{"GET", "inbox", ""},
		{"GET", "search?q=kept", ""},
		{"GET", "#general/messages", ""},
		{"POST", "#general/messages", `{"id": "new", "text": "new"}`},
		{"PUT", "#general/messages/kept", `{"text": "edited"}`},
		{"DELETE", "#general/messages/kept", ""},
		{"PUT", "#general", ""},
		{"PUT", "#general/seen", `{"next": 1}`},
		{"GET", "#general/scheduled", ""},
		{"DELETE", "#general/scheduled/later", ""},
	}
	statuses := func(token braid.Token) (all []int) {
		for _, c := range requests {
			r := request(c.method, "/api/bob/"+c.path, c.body)
			r.Header.Set("Chat-Tokens", string(token))
			all = append(all, f.serve(r).Code)
		}
		return all
	}

	equal(t, "statuses with another store's token", statuses(foreign), slices.Repeat([]int{http.StatusGone}, len(requests)))
	equal(t, "history", f.texts("bob/#general"), "unread kept")
	equal(t, "inbox", f.unread("bob"), map[string]int64{"#general": 1})
	equal(t, "scheduled", len(get[[]chat.Draft](f, "bob/#general/scheduled")), 1)
	equal(t, "with its own", statuses(f.token("bob")), []int{200, 200, 200, 204, 204, 204, 200, 204, 200, 204})
}

func TestADirectConversationStaysBetweenItsTwoUsers(t *testing.T) {
	f := start(t)
	outsiders := map[string]stream{}
	for _, user := range []string{"carol", "ali", "bobby"} {
		outsiders[user] = f.follow(user, f.token(user))
	}
	f.say("alice/@bob", "one", "two")
	f.post("alice/@bob", chat.Draft{ID: "later", Text: "later", DeliverAt: time.Now().Add(time.Hour)})
	f.call(http.StatusNoContent, "PUT", "bob/@alice/seen", readRequest{1})
	f.call(http.StatusNoContent, "PUT", "alice/@bob/messages/one", editRequest{"won"})
	f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/two", nil)
	f.say("alice/#general", "public")

	for user, live := range outsiders {
		live.expect(braid.ChangeMessage, "#general")
		past := f.follow(user, "")
		past.expect(braid.ChangeJoined, "")
		past.expect(braid.ChangeMessage, "#general")
		equal(t, "hits", f.search(user, "won"), "")
		equal(t, "inbox", f.unread(user), map[string]int64{"#general": 1})
		equal(t, "history", f.texts(user+"/@alice")+f.texts(user+"/@bob"), "")
		for _, name := range []string{"@alice:bob", "#alice:bob"} {
			f.call(http.StatusBadRequest, "GET", user+"/"+name+"/messages", nil)
		}
	}
}
