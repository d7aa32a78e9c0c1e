package main

import (
	"net/http"

	"github.com/braidlog/braid"
)

func init() { handle("DELETE /account", deleteAccount) }

func deleteAccount(r *http.Request, user string) (any, error) {
	var b braid.Batch
	for c, err := range store.Cursors(r.Context(), user, topic) {
		if err != nil {
			return nil, err
		}
		_ = b.DeleteCursor(store.Queue(topic, c.Queue).Cursor(user))
	}
	_ = b.DeleteLookupKeyIn(store.Topic(topic), []byte("user:"+user))
	if _, err := store.Write(r.Context(), &b); err != nil {
		return nil, err
	}
	return "erased", store.Erase(r.Context())
}
