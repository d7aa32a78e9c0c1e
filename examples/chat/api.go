package main

import (
	"context"
	"embed"
	"errors"
	"net/http"
	"strconv"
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

	handle := func(pattern string, h http.Handler) { mux.Handle(pattern, a.sameStore(h)) }
	handle("GET /api/{user}/inbox", endpoint(a.inbox))
	handle("GET /api/{user}/{conversation}/messages", inConversation(a.history))
	handle("POST /api/{user}/{conversation}/messages", inConversation(a.send))
	handle("PUT /api/{user}/{conversation}/messages/{id}", inConversation(a.edit))
	handle("DELETE /api/{user}/{conversation}/messages/{id}", inConversation(a.delete))
	handle("GET /api/{user}/{conversation}/seen", inConversation(a.seenBy))
	handle("PUT /api/{user}/{conversation}/seen", inConversation(a.markRead))
	handle("GET /api/{user}/{conversation}/scheduled", inConversation(a.scheduled))
	handle("DELETE /api/{user}/{conversation}/scheduled/{id}", inConversation(a.cancel))
	return mux
}

// sameStore refuses a request whose Last-Event-ID is a token that the store refuses. A page repeats a request
// until it is answered. By then the server may have another store, or an older copy, in which its offsets
// mean other messages.
func (a api) sameStore(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := a.checkToken(r.Context(), lastEvent(r)); err != nil {
			fail(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func lastEvent(r *http.Request) braid.Token {
	return braid.Token(r.Header.Get("Last-Event-ID"))
}

func (a api) checkToken(ctx context.Context, token braid.Token) error {
	if token == "" { // the start of any store
		return nil
	}
	err := a.chat.CheckToken(ctx, token)
	if errors.Is(err, braid.ErrInvalid) {
		return refusal{http.StatusGone, "the token is not one of this store's: start again from the inbox"}
	}
	return err
}

// userOf says whom a request is from. It believes the path: this is where a sign-in would go.
func userOf(r *http.Request) (chat.User, error) {
	return chat.ParseUser(r.PathValue("user"))
}

func inConversation(handle func(*http.Request, chat.Conversation) (any, error)) endpoint {
	return func(r *http.Request) (any, error) {
		user, err := userOf(r)
		if err != nil {
			return nil, err
		}
		in, err := user.Conversation(r.PathValue("conversation"))
		if err != nil {
			return nil, err
		}
		return handle(r, in)
	}
}

type inboxReply struct {
	Token         braid.Token    `json:"token"` // from before the conversations were read
	Conversations []chat.Summary `json:"conversations"`
}

func (a api) inbox(r *http.Request) (any, error) {
	user, err := userOf(r)
	if err != nil {
		return nil, err
	}
	token, err := a.chat.Token(r.Context())
	if err != nil {
		return nil, err
	}
	conversations, err := a.chat.Inbox(r.Context(), user)
	return inboxReply{token, conversations}, err
}

// history serves the newest page, or the one that ?before=OFFSET, ?after=OFFSET or ?at=TIME names.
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
	case len(query) == 1 && timeErr == nil:
		return a.chat.At(ctx, in, at)
	}
	return nil, refusal{http.StatusBadRequest, "give one of before=OFFSET, after=OFFSET and at=TIME (RFC 3339), or none"}
}

func (a api) send(r *http.Request, in chat.Conversation) (any, error) {
	draft, err := decode[chat.Draft](r)
	if err != nil {
		return nil, err
	}
	return a.chat.Send(r.Context(), in, draft)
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

func (a api) seenBy(r *http.Request, in chat.Conversation) (any, error) {
	return a.chat.SeenBy(r.Context(), in)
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
	err = a.chat.MarkRead(r.Context(), in, read.Next)
	if errors.Is(err, braid.ErrInvalid) { // the client has the offset from a newer copy of the store
		err = refusal{http.StatusGone, err.Error()}
	}
	return nil, err
}

func (a api) scheduled(r *http.Request, in chat.Conversation) (any, error) {
	return a.chat.Scheduled(r.Context(), in)
}

func (a api) cancel(r *http.Request, in chat.Conversation) (any, error) {
	return nil, a.chat.Cancel(r.Context(), in, r.PathValue("id"))
}
