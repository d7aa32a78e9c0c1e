package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

const (
	// stallTimeout is how long a client may leave an event unread before it has to connect again.
	stallTimeout = 30 * time.Second
	// pingInterval is the longest silence on a stream, so that a page can tell when the server hangs.
	pingInterval = 2 * time.Second
)

// events streams what happens after the token in Last-Event-ID or ?after=, as server-sent events whose
// IDs are tokens. There is no hub and no buffer: each connection follows the store at its own pace.
func (a api) events(serving context.Context) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		after := cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("after"))
		var events <-chan chat.Event
		user, err := userOf(r)
		if err == nil {
			events, err = a.chat.Follow(ctx, user, braid.Token(after))
		}
		if err != nil {
			fail(w, r, err)
			return
		}
		if err := relay(ctx, w, events); err != nil && ctx.Err() == nil {
			slog.Error("an event stream failed", "error", err)
		}
	}
}

// relay writes events until ctx ends or the client has gone.
func relay(ctx context.Context, w http.ResponseWriter, events <-chan chat.Event) error {
	const ping = "event: ping\ndata:\n\n"
	w.Header().Set("Content-Type", "text/event-stream")
	for text := ping; push(w, text); {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pingInterval):
			text = ping
		case event := <-events:
			data, err := json.Marshal(event)
			if err := cmp.Or(event.Err, err); err != nil {
				return err
			}
			text = fmt.Sprintf("data: %s\n\n", data)
			if event.Token != "" {
				text = fmt.Sprintf("id: %s\n%s", event.Token, text)
			}
		}
	}
	return nil
}

// push sends text at once, and reports whether the client is still there.
func push(w http.ResponseWriter, text string) bool {
	stream := http.NewResponseController(w)
	if stream.SetWriteDeadline(time.Now().Add(stallTimeout)) != nil {
		return false
	}
	_, err := w.Write([]byte(text))
	return err == nil && stream.Flush() == nil
}
