package main

import "github.com/braidlog/braid"

// These types hold what the tests read of the commands' JSON, under the names that the manual gives.

type ack struct {
	Topic     string        `json:"topic"`
	Queue     string        `json:"queue"`
	Offset    *braid.Offset `json:"offset"`
	ID        braid.ID      `json:"id"`
	Duplicate bool          `json:"duplicate"`
}

type cursorRow struct {
	Offset braid.Offset `json:"offset"`
}

type queueRow struct {
	Queue string       `json:"queue"`
	Next  braid.Offset `json:"next_offset"`
}

type seekRow struct {
	Offset *braid.Offset `json:"offset"`
}

type statsReport struct {
	Healthy      bool           `json:"healthy"`
	Messages     int64          `json:"messages"`
	Segments     int            `json:"segments"`
	LogBytes     int64          `json:"log_bytes"`
	Written      braid.Position `json:"written"`
	Checkpointed braid.Position `json:"checkpointed"`
	Usage        []struct {
		Messages int64 `json:"messages"`
	} `json:"usage"`
}

type verifyReport struct {
	OK       bool  `json:"ok"`
	Messages int64 `json:"messages"`
}

type copyReport struct {
	Dir string `json:"dir"`
}
