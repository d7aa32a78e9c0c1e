package main

import (
	"cmp"
	"net/http"
	"strings"
	"testing"
)

// These requests go straight to the handler: a host name here is only the text of a header.
func TestOtherSitesAreKeptOut(t *testing.T) {
	f := start(t)
	for _, c := range []struct {
		host, header, value string
		refusal             int
	}{
		{"localhost:8080", "Origin", "http://localhost:8080", 0},
		{"127.0.0.1:8080", "Sec-Fetch-Site", "same-origin", 0},
		{"[::1]:8080", "Accept", "*/*", 0},
		{"other.example:8080", "Origin", "http://other.example:8080", http.StatusMisdirectedRequest},
		{"localhost.other.example", "Accept", "*/*", http.StatusMisdirectedRequest},
		{"192.0.2.1:8080", "Accept", "*/*", http.StatusMisdirectedRequest},
		{"localhost:8080", "Origin", "http://other.example", http.StatusForbidden},
		{"localhost:8080", "Origin", "http://localhost:8081", http.StatusForbidden},
		{"localhost:8080", "Origin", "null", http.StatusForbidden},
		{"localhost:8080", "Sec-Fetch-Site", "same-site", http.StatusForbidden},
		{"localhost:8080", "Sec-Fetch-Site", "cross-site", http.StatusForbidden},
	} {
		for method, success := range map[string]int{"GET": http.StatusOK, "POST": http.StatusNoContent} {
			r := request(method, "/api/alice/#general/messages", `{"id": "one", "text": "hello"}`)
			r.Host = c.host
			r.Header.Set(c.header, c.value)
			if got := f.serve(r).Code; got != cmp.Or(c.refusal, success) {
				t.Errorf("%s with %+v: got the status %d", method, c, got)
			}
		}
	}
	equal(t, "an IP address, off loopback", ownHost("192.0.2.1:8080", false), true)
	equal(t, "a name, off loopback", ownHost("other.example:8080", false), false)
}

func TestBadRequestsAreExplained(t *testing.T) {
	f := start(t)
	f.join("alice/#general")
	const messages = "/api/alice/#general/messages"
	for _, c := range []struct {
		method, path, body string
		status             int
		says               string
	}{
		{"GET", "/api/Alice/inbox", "", 400, "invalid name"},
		{"GET", "/api/a:b/events", "", 400, "invalid name"},
		{"GET", "/api/" + strings.Repeat("a", 25) + "/inbox", "", 400, "invalid name"},
		{"GET", "/api/alice/#..%2F..%2Fx/messages", "", 400, "invalid name"},
		{"GET", "/api/alice/#/messages", "", 400, "invalid name"},
		{"GET", "/api/alice/general/messages", "", 400, "invalid conversation"},
		{"GET", "/api/alice/@alice/messages", "", 400, "invalid conversation"},
		{"GET", messages + "?before=-1", "", 400, "give one of"},
		{"GET", messages + "?before=1&after=2", "", 400, "give one of"},
		{"GET", messages + "?at=monday", "", 400, "give one of"},
		{"POST", messages, `{"text": "hello"}`, 400, "invalid ID"},
		{"POST", messages, `{"id": "a/b", "text": "hello"}`, 400, "invalid ID"},
		{"POST", messages, `{"id": "a", "text": " \n"}`, 400, "invalid text"},
		{"POST", messages, `{"id": "a", "text": "` + strings.Repeat("x", 16<<10+1) + `"}`, 400, "invalid text"},
		{"POST", messages, `{"id": "a", "text": "` + strings.Repeat("x", maxBodyBytes) + `"}`, 413, "larger than"},
		{"POST", messages, `{"id": "a", "text": "hello", "author": "bob"}`, 400, "unknown field"},
		{"POST", messages, `{"id": "a", "text": "hello"} {}`, 400, "more follows"},
		{"POST", messages, `{"id": "a", "text": "hello", "deliverAt": "soon"}`, 400, "invalid JSON"},
		{"PUT", "/api/alice/#general/seen", `{"next": -1}`, 400, "next is"},
		{"PUT", "/api/alice/#general/seen", `{"next": 1}`, 400, "offset"},
		{"POST", messages, `{"id": "a", "text": "hello", "lifetime": -1}`, 400, "invalid lifetime"},
		{"POST", messages, `{"id": "a", "text": "hello", "lifetime": 99999999999}`, 400, "invalid lifetime"},
	} {
		w := f.serve(request(c.method, c.path, c.body))
		if reason := parse[refusal](t, w.Body.Bytes()).Reason; w.Code != c.status || !strings.Contains(reason, c.says) {
			t.Errorf("%s %s %.60s: got %d %q, want %d %q", c.method, c.path, c.body, w.Code, reason, c.status, c.says)
		}
	}
	form := request("POST", messages, `{"id": "a", "text": "hello"}`)
	form.Header.Set("Content-Type", "text/plain")
	equal(t, "status of a form", f.serve(form).Code, http.StatusUnsupportedMediaType)
	equal(t, "history", f.texts("alice/#general"), "")
}

func TestThePageComesWithItsPolicy(t *testing.T) {
	f := start(t)
	for path, kind := range map[string]string{"/": "text/html", "/web/app.js": "text/javascript", "/web/chat.css": "text/css"} {
		w := f.serve(request("GET", path, ""))
		equal(t, "status of "+path, w.Code, http.StatusOK)
		equal(t, "type of "+path, w.Header().Get("Content-Type"), kind+"; charset=utf-8")
		equal(t, "policy of "+path, w.Header().Get("Content-Security-Policy"), contentSecurityPolicy)
	}
	equal(t, "status of a source file", f.serve(request("GET", "/main.go", "")).Code, http.StatusNotFound)
}
