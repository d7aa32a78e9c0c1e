package main

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
)

var epochsFlag = switchFlag{"epochs", "list the leader epochs: each term, its leader and where it starts"}

// An epochRow is a leader's term. It lasts until the position of the next.
type epochRow struct {
	Term     commitlog.Offset   `json:"term"`
	Leader   string             `json:"leader"`
	Position commitlog.Position `json:"position"`
	StoredAt string             `json:"stored_at"`
}

var epochLayout = layout[epochRow]{
	header: []string{"TERM", "LEADER", "POSITION", "STORED AT"},
	cells: func(r epochRow) []string {
		return []string{numberCell(r.Term), r.Leader, numberCell(r.Position), r.StoredAt}
	},
}

func runDumpEpochs(c *call) error {
	if len(c.args) > 0 {
		return c.usagef("--epochs lists those of the store in --dir, so it takes no FILE")
	}
	return c.reading(func(s *braid.Store) error {
		var rows []epochRow
		err := engine.Of(s).Epochs(c.ctx, 0, func(r *commitlog.Record) bool {
			rows = append(rows, epochRow{r.Offset, string(r.Body), r.Position, timetext.Format(r.StoredAt.Time().Std())})
			return true
		})
		if err == nil && len(rows) == 0 {
			c.notef("The store has never been part of a cluster, so it has no epochs.")
		}
		printErr := printAll(c, epochLayout, rows...)
		if err != nil {
			return err
		}
		return printErr
	})
}
