package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/examples/chat/internal/chat"
	"github.com/braidlog/braid/internal/testkit/decoded"
)

// A fixture is the whole server without a socket, so that it works in a synctest bubble too.
type fixture struct {
	t       *testing.T
	dir     string
	store   *braid.Store
	handler http.Handler
	stop    func()
}

func start(t *testing.T) *fixture {
	return startIn(t, t.TempDir())
}

func startIn(t *testing.T, dir string) *fixture {
	f := &fixture{t: t, dir: dir}
	f.open()
	t.Cleanup(func() { f.stop() })
	return f
}

func (f *fixture) open() {
	f.t.Helper()
	store, err := openStore(config{dir: f.dir})
	check(f.t, err)
	c, err := chat.New(f.t.Context(), store)
	check(f.t, err)
	ctx, cancel := context.WithCancel(f.t.Context())
	f.store, f.handler = store, guard(routes(ctx, c, metricsOf(store)), true)
	f.stop = func() {
		cancel()
		check(f.t, store.Close())
	}
}

func (f *fixture) restart() {
	f.stop()
	f.open()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func request(method, path, body string) *http.Request {
	r := httptest.NewRequest(method, "http://localhost:8080"+strings.ReplaceAll(path, "#", "%23"), strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	return r
}

func (f *fixture) serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return w
}

// call makes a request below /api/, and returns the body of the answer, which must have a status.
func (f *fixture) call(status int, method, path string, body any) []byte {
	f.t.Helper()
	text, err := json.Marshal(body)
	check(f.t, err)
	w := f.serve(request(method, "/api/"+path, string(text)))
	if w.Code != status {
		f.t.Fatalf("%s %s: got %d %s, want %d", method, path, w.Code, w.Body, status)
	}
	return w.Body.Bytes()
}

func parse[T any](t *testing.T, text []byte) T {
	t.Helper()
	var value T
	check(t, json.Unmarshal(text, &value))
	return value
}

func get[T any](f *fixture, path string) T {
	f.t.Helper()
	return parse[T](f.t, f.call(http.StatusOK, "GET", path, nil))
}

// post sends a draft. Here and below, in is a user and a conversation, as in "alice/#general".
func (f *fixture) post(in string, d chat.Draft) {
	f.t.Helper()
	f.call(http.StatusNoContent, "POST", in+"/messages", d)
}

func (f *fixture) join(in string) chat.Seen {
	f.t.Helper()
	return parse[chat.Seen](f.t, f.call(http.StatusOK, "PUT", in, nil))
}

// search returns each hit's conversation and text.
func (f *fixture) search(user, query string) string {
	f.t.Helper()
	var hits []string
	for _, hit := range get[[]chat.Hit](f, user+"/search?q="+url.QueryEscape(query)) {
		hits = append(hits, hit.Conversation+" "+hit.Text)
	}
	return strings.Join(hits, "; ")
}

// say sends messages whose IDs are their texts.
func (f *fixture) say(in string, texts ...string) {
	f.t.Helper()
	for _, text := range texts {
		f.post(in, chat.Draft{ID: text, Text: text})
	}
}

func (f *fixture) texts(in string) string {
	f.t.Helper()
	var texts []string
	for _, m := range get[chat.Page](f, in+"/messages").Messages {
		texts = append(texts, m.Text)
	}
	return strings.Join(texts, " ")
}

func (f *fixture) unread(user string) map[string]int64 {
	f.t.Helper()
	counts := map[string]int64{}
	for _, summary := range get[chat.Inbox](f, user+"/inbox").Conversations {
		counts[summary.Name] = summary.Unread
	}
	return counts
}

// token returns the place from which a user's page would follow.
func (f *fixture) token(user string) braid.Token {
	f.t.Helper()
	return get[chat.Inbox](f, user+"/inbox").Token
}

// onDisk reports whether some file of the store holds a text.
func (f *fixture) onDisk(text string) (found bool) {
	f.t.Helper()
	check(f.t, filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(path)
			found = found || bytes.Contains(decoded.File(path, content), []byte(text))
		}
		if errors.Is(err, fs.ErrNotExist) { // the store has just replaced it
			return nil
		}
		return err
	}))
	return found
}

// A stream is the client's end of an event stream.
type stream struct {
	t     *testing.T
	lines *bufio.Reader
}

// follow opens an event stream on a real socket.
func (f *fixture) follow(user string, after braid.Token) stream {
	f.t.Helper()
	server := httptest.NewServer(f.handler)
	f.t.Cleanup(server.Close)
	return followAt(f.t, server.URL, user, after)
}

func followAt(t *testing.T, base, user string, after braid.Token) stream {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), "GET", base+"/api/"+user+"/events?after="+url.QueryEscape(string(after)), nil)
	check(t, err)
	response, err := http.DefaultClient.Do(r)
	check(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	equal(t, "content type", response.Header.Get("Content-Type"), "text/event-stream")
	return stream{t, bufio.NewReader(response.Body)}
}

func (s stream) next() chat.Event {
	s.t.Helper()
	var token string
	for {
		line, err := s.lines.ReadString('\n')
		check(s.t, err)
		switch field, value, _ := strings.Cut(strings.TrimSpace(line), ": "); field {
		case "id":
			token = value
		case "data":
			event := parse[chat.Event](s.t, []byte(value))
			event.Token = braid.Token(token)
			return event
		}
	}
}

// expect requires the next event to be of a kind and in a conversation.
func (s stream) expect(kind braid.ChangeKind, conversation string) chat.Event {
	s.t.Helper()
	event := s.next()
	equal(s.t, "event", string(event.Kind)+" "+event.Conversation, string(kind)+" "+conversation)
	return event
}

// until steps over the events before the next one of a kind.
func (s stream) until(kind braid.ChangeKind) chat.Event {
	s.t.Helper()
	for {
		if event := s.next(); event.Kind == kind {
			return event
		}
	}
}

// rest waits for the stream to end in good order.
func (s stream) rest() string {
	s.t.Helper()
	text, err := io.ReadAll(s.lines)
	check(s.t, err)
	return string(text)
}
