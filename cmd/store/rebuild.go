package main

import "github.com/braidlog/braid"

var rebuildCommand = &command{
	name:    "rebuild",
	summary: "Make all views again from the commit log",
	details: `Reads all of commitlog/, and makes the queues, the key and time indexes and the settings from it.
Nothing else in the directory is needed. The old views stay in force unless it succeeds. It needs the
writer's lock, and never makes a store.`,
	examples: []string{`store rebuild --dir data`},
	run:      runRebuild,
}

func runRebuild(c *call) error {
	var counts totals
	bar := c.startProgress("Rebuilding", bytesOfTotal)
	err := c.maintaining(braid.Options{Progress: bar.update}, func(s *braid.Store) (err error) {
		if err := s.Rebuild(c.ctx); err != nil {
			return err
		}
		counts, err = countTotals(c.ctx, s)
		return err
	})
	bar.finish()
	switch {
	case err != nil:
		return err
	case jsonFlag.on(c):
		return c.jsonLines().Encode(counts)
	}
	c.notef("Rebuilt the views of %s in %s.", counted(counts.Messages, "message"), counted(counts.Queues, "queue"))
	return nil
}
