package main

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
)

var wideFlag = switchFlag{"wide", "add the ID, stored time, lookup keys and headers to the table"}

// messageLayout is how every command prints messages.
func (c *call) messageLayout() layout[*braid.Record] {
	wide := wideFlag.on(c)
	header := []string{"TOPIC", "QUEUE", "OFFSET", "TIME", "KEY", "TAG"}
	if wide {
		header = append(header, "ID", "STORED AT", "LOOKUP KEYS", "HEADERS")
	}
	return layout[*braid.Record]{
		header: append(header, "BODY"),
		object: func(r *braid.Record) any { return msgjson.ObjectOf(r) },
		cells: func(r *braid.Record) []string {
			tag := absentCell
			if r.Tag != "" {
				tag = bytesCell([]byte(r.Tag), absentCell)
			}
			cells := []string{r.Topic, r.Queue, numberCell(r.Offset), timetext.Format(r.Time), bytesCell(r.Key, absentCell), tag}
			if wide {
				cells = append(cells, wideCells(r)...)
			}
			return append(cells, bytesCell(r.Body, tombstoneCell))
		},
	}
}

func wideCells(r *braid.Record) []string {
	var keys, headers []string
	for _, key := range r.LookupKeys {
		keys = append(keys, bytesCell(key, `""`))
	}
	for _, h := range r.Headers {
		headers = append(headers, h.Key+"="+bytesCell(h.Value, absentCell))
	}
	return []string{string(r.ID()), timetext.Format(r.StoredAt), listCell(keys), listCell(headers)}
}
