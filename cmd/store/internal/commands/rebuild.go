package commands

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

var rebuildCommand = &cmdline.Command{
	Name:    "rebuild",
	Summary: "Make all views again from the commit log",
	Details: `Reads all of commitlog/, and makes the queues, the indexes and the settings from it. Nothing else in
the directory is needed. The old views stay in force unless it succeeds. It needs the writer's lock,
and never makes a store. It also works on a cluster's node while that is stopped.`,
	JSON:     `{"topics","queues","messages"}`,
	Examples: []string{`store rebuild --dir data`},
	Run:      action(runRebuild),
}

func runRebuild(c *call) error {
	var counts totals
	bar := c.StartProgress("Rebuilding", output.BytesOfTotal)
	err := c.maintaining(braid.Options{Progress: bar.Update}, func(s *braid.Store) (err error) {
		if err := s.Rebuild(c.Ctx); err != nil {
			return err
		}
		counts, err = countTotals(c.Ctx, s)
		return err
	})
	bar.Finish()
	switch {
	case err != nil:
		return err
	case c.JSON:
		return c.JSONLines().Encode(counts)
	}
	c.Notef("Rebuilt the views of %s in %s.", output.Counted(counts.Messages, "message"),
		output.Counted(counts.Queues, "queue"))
	return nil
}
