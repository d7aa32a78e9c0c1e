package main

import (
	"errors"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/maintenance/backup"
)

var restoreCommand = &command{
	name:     "restore",
	summary:  "Make a store from a backup, whole or up to a time",
	synopsis: "SOURCE",
	details: `Makes a store in --dir, which must be new or empty, from the backup or other store in SOURCE, and
reads every checksum back. It never overwrites a store, and leaves SOURCE as it is.

--until compares the time at which each write was stored, not a message's own time, and keeps a
write that was stored at that very instant. It is refused if the cleaner has since reclaimed a
message that was alive at that time, or an erasure has removed a setting that was in force.

` + timeHelp,
	examples: []string{
		`store restore --dir data /mnt/backups/data`,
		`store restore --dir before-the-mistake data --until "2026-08-01 12:00"`,
	},
	flags:   []flag{untilFlag.described("stop after the last write that was stored by `TIME`")},
	maxArgs: 1,
	run:     runRestore,
}

func runRestore(c *call) error {
	if len(c.args) == 0 || c.args[0] == "" {
		return c.usagef("SOURCE is missing; give the backup's directory")
	}
	if err := c.checkDirectory(c.args[0]); err != nil {
		return err
	}
	dir, err := c.dir()
	if err != nil {
		return err
	}
	until := untilFlag.of(c)
	if c.has(untilFlag) && until.IsZero() { // which the library would take for no limit
		until = until.Add(time.Nanosecond)
	}
	bar := c.startProgress("Restoring", bytesOfTotal)
	made, err := braid.Restore(c.ctx, c.args[0], dir, until, braid.Options{Logger: c.logger(), Progress: bar.update})
	bar.finish()
	if err != nil {
		return restoreFailure(c, err)
	}
	if c.has(untilFlag) && made.LastStoredAt.IsZero() {
		c.warnf("nothing had been stored by the time of --until, so the new store is empty")
	}
	r := copyReportOf(dir, made)
	return r.print(c, "Restored "+r.size()+" to "+r.Dir+".")
}

// restoreFailure gives the hints that differ from other commands', whose source is the store in --dir.
func restoreFailure(c *call, err error) error {
	status, hint := judge(err)
	_, inDest := errors.AsType[*backup.DestError](err)
	switch {
	case errors.Is(err, backup.ErrNoViews):
		hint = `Every message is there. Run "store rebuild" on the new store to finish.`
	case c.ctx.Err() != nil:
		hint = "No store was made. Run the command again."
	case inDest && status != exitFailed:
		hint = "--dir or BRAID_DIR names the store to make, and SOURCE the backup."
	case errors.Is(err, braid.ErrNotStore):
		hint = `SOURCE must be the directory that "store backup" wrote, or another store.`
	case status == exitDamaged:
		hint = `No store was made. Use another backup, or copy SOURCE and run "store repair" on the copy.`
	}
	return &failure{status, err, hint}
}
