package commands

import (
	"errors"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/s3backup"
)

var backupsCommand = &cmdline.Command{
	Name:     "backups",
	Summary:  "List the times that a backup in a bucket can restore",
	Synopsis: "s3://BUCKET/PREFIX",
	Details: `Lists the spans of time that "store restore --until" accepts, and the gaps between them, the newest
last. A time past the last span restores the newest state. A store that has been restored and then
written to has a history of its own. The command needs no private key. The exit status is 1 if
nothing can be restored yet.

` + bucketHelp,
	JSON: `{"history","from","to","gap","bytes"} for each span. "bytes" is the size of the objects that the
span needs and no earlier span of its history does.`,
	Examples: []string{`store backups s3://my-bucket/orders`},
	MaxArgs:  1,
	Run:      action(runBackups),
}

type spanRow struct {
	History string `json:"history"`
	From    string `json:"from"`
	To      string `json:"to"`
	Gap     bool   `json:"gap"`
	Bytes   int64  `json:"bytes"`
}

var spanLayout = output.Layout[spanRow]{
	Header: []string{"HISTORY", "FROM", "TO", "SIZE"},
	Cells: func(r spanRow) []string {
		size := output.SizeCell(r.Bytes)
		if r.Gap {
			size = "gap"
		}
		return []string{r.History, r.From, r.To, size}
	},
}

func runBackups(c *call) error {
	if len(c.Args) == 0 || !s3backup.IsAddress(c.Args[0]) {
		return c.Usagef("give the backup's address, such as s3://BUCKET/PREFIX")
	}
	spans, err := s3backup.List(c.Ctx, c.Args[0], s3backup.Options{Logger: c.Logger()})
	if err != nil {
		return bucketFailure(err, nil)
	}
	if len(spans) == 0 {
		return exit.Error(exit.NotFound, errors.New("the backup has no complete base, so nothing can be restored"),
			`Let "store backup" finish. If it has, "store verify" says what is missing.`)
	}
	rows := make([]spanRow, len(spans))
	for i, s := range spans {
		rows[i] = spanRow{s.History, timetext.Format(s.From), timetext.Format(s.To), s.Gap, s.Bytes}
	}
	return output.PrintAll(c.Console, spanLayout, rows...)
}
