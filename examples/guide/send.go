package main

import (
	"fmt"
	"net/http"

	"github.com/braidlog/braid"
)

func init() {
	handle("PUT /rooms/{room}", join)
	handle("POST /rooms/{room}/messages", send)
}

func join(r *http.Request, user string) (any, error) {
	cursor := store.Queue(topic, r.PathValue("room")).Cursor(user)
	return "joined", cursor.Advance(r.Context(), braid.Start)
}

func send(r *http.Request, user string) (any, error) {
	room, id := r.PathValue("room"), r.FormValue("id")
	if id == "" {
		return nil, fmt.Errorf("%w: give an id", braid.ErrInvalid)
	}
	key := "message:" + user + ":" + id
	m := braid.Message{
		Key:        []byte(key),
		Tag:        user,
		LookupKeys: [][]byte{[]byte("user:" + user)},
		Body:       []byte(r.FormValue("text")),
	}

	var b braid.Batch // Write returns any error from these two calls.
	_ = b.MarkRead(store.Queue(topic, room).Cursor(user), braid.Start)
	_ = b.Append(topic, room, m, braid.DedupeKey(key))
	receipts, err := store.Write(r.Context(), &b)
	if err != nil {
		return nil, err
	}
	return map[string]any{"offset": receipts[0].Offset, "duplicate": receipts[0].Duplicate}, nil
}
