package main

import (
	"cmp"
	"context"
	"embed"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

//go:embed web
var web embed.FS

type api struct {
	chat *chat.Chat
}

// routes serves the page, its API and the metrics. Event streams end when ctx does.
func routes(ctx context.Context, c *chat.Chat, metrics http.Handler) http.Handler {
	a := api{c}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, web, "web/index.html")
	})
	mux.Handle("GET /web/{file}", http.FileServerFS(web))
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /api/{user}/events", a.events(ctx))
	mux.Handle("GET /api/{user}/inbox", a.asUser(a.inbox))
	mux.Handle("GET /api/{user}/search", a.asUser(a.search))
	for pattern, handle := range map[string]func(*http.Request, chat.Conversation) (any, error){
		"PUT /api/{user}/{conversation}":                   a.join,
		"PUT /api/{user}/{conversation}/seen":              a.markRead,
		"GET /api/{user}/{conversation}/messages":          a.history,
		"POST /api/{user}/{conversation}/messages":         a.send,
		"PUT /api/{user}/{conversation}/messages/{id}":     a.edit,
		"DELETE /api/{user}/{conversation}/messages/{id}":  a.delete,
		"GET /api/{user}/{conversation}/scheduled":         a.scheduled,
		"POST /api/{user}/{conversation}/scheduled/{id}":   a.sendNow,
		"DELETE /api/{user}/{conversation}/scheduled/{id}": a.cancel,
	} {
		mux.Handle(pattern, a.asUser(func(r *http.Request, user chat.User) (any, error) {
			in, err := user.Conversation(r.PathValue("conversation"))
			if err != nil {
				return nil, err
			}
			return handle(r, in)
		}))
	}
	return mux
}

// userOf says whom a request is from. It believes the path: this is where a sign-in would go.
func userOf(r *http.Request) (chat.User, error) {
	return chat.ParseUser(r.PathValue("user"))
}

// asUser finds a request's user, and refuses it unless the store knows the tokens in Chat-Tokens, which are those
// of what the page shows. A page repeats a request until it is answered. By then the server may have another
// store, or an older copy, in which its offsets mean other messages.
func (a api) asUser(handle func(*http.Request, chat.User) (any, error)) endpoint {
	return func(r *http.Request) (any, error) {
		user, err := userOf(r)
		if err != nil {
			return nil, err
		}
		for token := range strings.FieldsSeq(r.Header.Get("Chat-Tokens")) {
			if known, err := a.chat.Knows(r.Context(), user, braid.Token(token)); !known || err != nil {
				return nil, cmp.Or[error](err, refusal{http.StatusGone, "the store has changed: start from the inbox"})
			}
		}
		return handle(r, user)
	}
}

func (a api) inbox(r *http.Request, user chat.User) (any, error) {
	return a.chat.Inbox(r.Context(), user)
}

func (a api) search(r *http.Request, user chat.User) (any, error) {
	return a.chat.Search(r.Context(), user, r.URL.Query().Get("q"))
}

func (a api) join(r *http.Request, in chat.Conversation) (any, error) {
	return a.chat.Join(r.Context(), in)
}

// history serves the newest page, or the one that ?before=OFFSET, ?after=OFFSET or ?at=TIME names.
// With ?mine it serves only the user's last message.
func (a api) history(r *http.Request, in chat.Conversation) (any, error) {
	ctx, query := r.Context(), r.URL.Query()
	offset, err := strconv.ParseUint(query.Get("before")+query.Get("after"), 10, 63)
	at, timeErr := time.Parse(time.RFC3339, query.Get("at"))
	switch {
	case len(query) == 0:
		return a.chat.Before(ctx, in, braid.End)
	case len(query) == 1 && query.Has("before") && err == nil:
		return a.chat.Before(ctx, in, braid.Offset(offset))
	case len(query) == 1 && query.Has("after") && err == nil:
		return a.chat.After(ctx, in, braid.Offset(offset))
	case len(query) == 1 && query.Has("mine"):
		return a.chat.LastOwn(ctx, in)
	case len(query) == 1 && timeErr == nil:
		return a.chat.At(ctx, in, at)
	}
	return nil, refusal{http.StatusBadRequest, "give one of before=OFFSET, after=OFFSET, at=TIME (RFC 3339) and mine"}
}

func (a api) send(r *http.Request, in chat.Conversation) (any, error) {
	draft, err := decode[chat.Draft](r)
	if err != nil {
		return nil, err
	}
	return nil, a.chat.Send(r.Context(), in, draft)
}

type editRequest struct {
	Text string `json:"text"`
}

func (a api) edit(r *http.Request, in chat.Conversation) (any, error) {
	edit, err := decode[editRequest](r)
	if err != nil {
		return nil, err
	}
	return nil, a.chat.Edit(r.Context(), in, r.PathValue("id"), edit.Text)
}

func (a api) delete(r *http.Request, in chat.Conversation) (any, error) {
	return nil, a.chat.Delete(r.Context(), in, r.PathValue("id"))
}

type readRequest struct {
	Next braid.Offset `json:"next"`
}

func (a api) markRead(r *http.Request, in chat.Conversation) (any, error) {
	read, err := decode[readRequest](r)
	if err != nil {
		return nil, err
	}
	if read.Next < 1 {
		return nil, refusal{http.StatusBadRequest, "next is one more than the offset of the last message read"}
	}
	return nil, a.chat.MarkRead(r.Context(), in, read.Next)
}

func (a api) scheduled(r *http.Request, in chat.Conversation) (any, error) {
	return a.chat.Scheduled(r.Context(), in)
}

func (a api) sendNow(r *http.Request, in chat.Conversation) (any, error) {
	return nil, a.chat.SendNow(r.Context(), in, r.PathValue("id"))
}

func (a api) cancel(r *http.Request, in chat.Conversation) (any, error) {
	return nil, a.chat.Cancel(r.Context(), in, r.PathValue("id"))
}
