package main

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/braidlog/braid"
)

const pageSize = 2 // A real server would send about 50.

type message struct {
	Offset braid.Offset `json:"offset"`
	From   string       `json:"from,omitempty"`
	Text   string       `json:"text,omitempty"`
}

func messageOf(r braid.Record) message {
	return message{r.Offset, r.Tag, string(r.Body)}
}

// offsetOf reads an offset from a request. The default is the end of the queue.
func offsetOf(r *http.Request, name string) (braid.Offset, error) {
	if r.FormValue(name) == "" {
		return braid.End, nil
	}
	n, err := strconv.ParseInt(r.FormValue(name), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", braid.ErrInvalid, err)
	}
	return braid.Offset(n), nil
}

func init() { handle("GET /rooms/{room}/messages", page) }

func page(r *http.Request, user string) (any, error) {
	before, err := offsetOf(r, "before")
	if err != nil {
		return nil, err
	}
	room := store.Queue(topic, r.PathValue("room"))
	cursor, err := room.Cursor(user).Info(r.Context())
	if err != nil {
		return nil, err
	}
	if cursor.CommittedAt.IsZero() { // The user has not joined.
		return nil, braid.ErrNotFound
	}
	records, err := room.Before(r.Context(), before, pageSize)
	messages := []message{}
	for _, record := range records {
		messages = append(messages, messageOf(record))
	}
	return messages, err
}
