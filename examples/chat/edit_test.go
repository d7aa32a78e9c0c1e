package main

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

func TestOnlyTheAuthorChangesAMessage(t *testing.T) {
	f := start(t)
	f.say("alice/#general", "one", "two")
	f.call(http.StatusNotFound, "PUT", "bob/#general/messages/one", editRequest{"forged"})
	f.call(http.StatusNoContent, "DELETE", "bob/#general/messages/one", nil) // He has no such message.
	f.call(http.StatusNotFound, "PUT", "alice/#other/messages/one", editRequest{"misplaced"})
	f.call(http.StatusNoContent, "PUT", "alice/#general/messages/one", editRequest{"won"})
	f.call(http.StatusNoContent, "PUT", "alice/#general/messages/one", editRequest{"uno"})
	equal(t, "history", f.texts("bob/#general"), "uno two")
	messages := get[chat.Page](f, "bob/#general/messages").Messages
	equal(t, "edited", [2]bool{messages[0].Edited, messages[1].Edited}, [2]bool{true, false})
	equal(t, "author", messages[0].Author, "alice")
}

func TestDeleteErasesEveryVersion(t *testing.T) {
	f := start(t)
	versions := []string{"first-secret", "second-secret", "third-secret"}
	f.post("alice/@bob", chat.Draft{ID: "one", Text: versions[0]})
	f.say("bob/@alice", "bystander")
	for _, text := range versions[1:] {
		f.call(http.StatusNoContent, "PUT", "alice/@bob/messages/one", editRequest{text})
	}
	for _, text := range versions {
		equal(t, text+" on disk before", f.onDisk(text), true)
	}
	f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/one", nil)
	for _, text := range versions {
		equal(t, text+" on disk after", f.onDisk(text), false)
	}
	equal(t, "history", f.texts("bob/@alice"), "bystander")
	f.call(http.StatusNotFound, "PUT", "alice/@bob/messages/one", editRequest{"too late"})
	f.call(http.StatusNoContent, "DELETE", "alice/@bob/messages/one", nil) // as after a lost answer
}

func TestNoEditOutlivesADeletion(t *testing.T) {
	f := start(t)
	for round := range 5 {
		path := fmt.Sprint("alice/#general/messages/", round)
		f.say("alice/#general", fmt.Sprint(round))
		var editors sync.WaitGroup
		for range 4 {
			editors.Go(func() {
				status := http.StatusNoContent
				for i := 0; i < 50 && status == http.StatusNoContent; i++ {
					status = f.serve(request("PUT", "/api/"+path, `{"text": "racing-secret"}`)).Code
				}
				if status != http.StatusNoContent && status != http.StatusNotFound {
					t.Errorf("an edit got the status %d", status)
				}
			})
		}
		f.call(http.StatusNoContent, "PUT", path, editRequest{"racing-secret"})
		f.call(http.StatusNoContent, "DELETE", path, nil)
		editors.Wait()
		equal(t, "an edit on disk", f.onDisk("racing-secret"), false)
	}
}

func TestTheStoreFinishesAnInterruptedErasure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		f.post("alice/#general", chat.Draft{ID: "one", Text: "half-deleted"})
		_, err := f.store.DeleteKey(t.Context(), "chat.messages", []byte("#general/alice/one"))
		check(t, err)
		f.stop()
		equal(t, "on disk before", f.onDisk("half-deleted"), true)

		f.open()
		synctest.Wait()
		equal(t, "on disk after", f.onDisk("half-deleted"), false)
		equal(t, "history", f.texts("bob/#general"), "")
		equal(t, "unread", f.unread("bob")["#general"], 0)
	})
}

// The first release kept a conversation's edits in a queue of their own, and made no one a member of a room
// before they had read it.
func TestTheFirstReleasesLayoutStillShows(t *testing.T) {
	f := start(t)
	var b braid.Batch
	for _, m := range [][3]string{{"#art", "one", "one"}, {"#art", "two", "two"}, {"edits/#art", "one", "old-edit"}} {
		key := []byte("#art/alice/" + m[1])
		check(t, b.Append("chat.messages", m[0], braid.Message{Key: key, Tag: "alice", Body: []byte(m[2])}))
	}
	_, err := f.store.Write(t.Context(), &b)
	check(t, err)

	equal(t, "rooms", get[chat.Inbox](f, "bob/inbox").Rooms, []string{"#art"})
	equal(t, "history", f.texts("bob/#art"), "old-edit two")
	f.call(http.StatusNoContent, "PUT", "alice/#art/messages/one", editRequest{"new-edit"})
	equal(t, "history after an edit", f.texts("bob/#art"), "new-edit two")
	f.call(http.StatusNoContent, "DELETE", "alice/#art/messages/one", nil)
	equal(t, "an edit on disk", f.onDisk("old-edit") || f.onDisk("new-edit"), false)
}
