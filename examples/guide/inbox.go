package main

import (
	"net/http"

	"github.com/braidlog/braid"
)

type conversation struct {
	Room   string `json:"room"`
	Unread int64  `json:"unread"`
	Last   string `json:"last"`
}

func init() {
	handle("GET /inbox", inbox)
	handle("POST /rooms/{room}/read", markRead)
}

func inbox(r *http.Request, user string) (any, error) {
	unread := braid.Unread(braid.WithoutTag(user), braid.Limit(100))
	list := []conversation{}
	for c, err := range store.Topic(topic).Inbox(user).List(r.Context(), unread) {
		if err != nil {
			return nil, err
		}
		item := conversation{Room: c.Queue, Unread: c.Unread}
		if c.Last != nil {
			item.Last = string(c.Last.Body)
		}
		list = append(list, item)
	}
	return list, nil
}

func markRead(r *http.Request, user string) (any, error) {
	next, err := offsetOf(r, "next")
	if err != nil {
		return nil, err
	}
	return "read", store.Topic(topic).Inbox(user).MarkRead(r.Context(), r.PathValue("room"), next)
}
