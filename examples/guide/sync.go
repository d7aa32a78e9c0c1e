package main

import (
	"net/http"

	"github.com/braidlog/braid"
)

type change struct {
	Kind braid.ChangeKind `json:"kind"`
	Room string           `json:"room"`
	message
	Deleted []braid.OffsetRange `json:"deleted,omitempty"`
}

func init() {
	handle("GET /token", token)
	handle("GET /sync", sync)
}

func token(r *http.Request, _ string) (any, error) {
	return store.Token(r.Context())
}

func sync(r *http.Request, user string) (any, error) {
	after := braid.Token(r.FormValue("token"))
	changes, err := store.Topic(topic).Inbox(user).Changes(r.Context(), after, 500)
	if err != nil {
		return nil, err
	}
	list := []change{}
	for _, c := range changes.List {
		list = append(list, change{c.Kind, c.Queue, messageOf(c.Record), c.Deleted})
	}
	return map[string]any{"changes": list, "more": !changes.CaughtUp, "token": changes.Next}, nil
}
