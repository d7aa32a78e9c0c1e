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
)

// stallTimeout is how long a client may leave an event unread before it has to connect again.
const stallTimeout = 30 * time.Second

// events streams what happens after the token in Last-Event-ID or ?after=, as server-sent events whose
// IDs are tokens. There is no hub and no buffer: each connection follows the store at its own pace.
func (a api) events(serving context.Context) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		after := cmp.Or(lastEvent(r), braid.Token(r.URL.Query().Get("after")))
		user, err := userOf(r)
		if err == nil {
			err = a.checkToken(r.Context(), after)
		}
		if err != nil {
			fail(w, r, err)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()

		w.Header().Set("Content-Type", "text/event-stream")
		if !push(w, ": connected\n\n") || r.Method == http.MethodHead {
			return
		}
		for event, err := range a.chat.Follow(ctx, user, after) {
			var data []byte
			if err == nil {
				data, err = json.Marshal(event)
			}
			if err != nil {
				if ctx.Err() == nil {
					slog.Error("an event stream failed", "error", err)
				}
				return
			}
			if !push(w, fmt.Sprintf("id: %s\ndata: %s\n\n", event.Token, data)) {
				return
			}
		}
	}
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
