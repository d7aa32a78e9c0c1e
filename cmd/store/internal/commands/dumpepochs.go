package commands

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/engine"
)

var epochsFlag = cmdline.Switch("epochs", "list the leader epochs: each term, its leader and where it starts")

// An epochRow is a leader's term. It lasts until the position of the next.
type epochRow struct {
	Term     commitlog.Offset   `json:"term"`
	Leader   string             `json:"leader"`
	Position commitlog.Position `json:"position"`
	StoredAt string             `json:"stored_at"`
}

var epochLayout = output.Layout[epochRow]{
	Header: []string{"TERM", "LEADER", "POSITION", "STORED AT"},
	Cells: func(r epochRow) []string {
		return []string{output.NumberCell(r.Term), r.Leader, output.NumberCell(r.Position), r.StoredAt}
	},
}

func runDumpEpochs(c *call) error {
	if len(c.Args) > 0 {
		return c.Usagef("--epochs lists those of the store in --dir, so it takes no FILE")
	}
	return c.reading(func(s *braid.Store) error {
		var rows []epochRow
		err := replica.Epochs(c.Ctx, engine.Of(s), 0, func(r *commitlog.Record) bool {
			rows = append(rows,
				epochRow{r.Offset, string(r.Body), r.Position, timetext.Format(r.StoredAt.Time().Std())})
			return true
		})
		if err == nil && len(rows) == 0 {
			c.Notef("The store has never been part of a cluster, so it has no epochs.")
		}
		printErr := output.PrintAll(c.Console, epochLayout, rows...)
		if err != nil {
			return err
		}
		return printErr
	})
}
