package main

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
)

func TestMetricsCountMessagesAndNameNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t)
		f.say("alice/@bob", "one", "two")
		text := f.serve(request("GET", "/metrics", "")).Body.String()
		for _, line := range []string{
			`braid_healthy 1`,
			`braid_appended_messages_total 2`,
			`braid_topic_messages{topic="chat.messages"} 2`,
			`braid_group_cursors{group="",topic=""} 2`,
		} {
			equal(t, line, strings.Contains(text, "\n"+line+"\n"), true)
		}
		equal(t, "a user's name", strings.Contains(text, "alice"), false)

		foreign := request("GET", "/metrics", "")
		foreign.Host = "chat.example"
		equal(t, "status under another name", f.serve(foreign).Code, http.StatusMisdirectedRequest)
	})
}
