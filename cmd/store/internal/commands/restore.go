package commands

import (
	"errors"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/maintenance/backup"
	"github.com/braidlog/braid/s3backup"
)

var restoreCommand = &cmdline.Command{
	Name:     "restore",
	Summary:  "Make a store from a backup, whole or up to a time",
	Synopsis: "SOURCE",
	Details: `Makes a store in --dir, which must be new or empty, from the backup or other store in SOURCE, and
reads every checksum back. It leaves SOURCE as it is. If it is interrupted, --dir holds either the
whole store or none.

--until compares the time at which each write was stored, not a message's own time, and keeps a
write that was stored at that very instant. It is refused if the cleaner has since reclaimed a
message that may have been alive at that time, or an erasure has removed a setting that was in
force. It is also refused if the clock has been set back, so that the time is ambiguous. The error
then suggests a time. If cleaning has removed the store's own records since, a cursor may stand
further back than it did, a queue's next offset may be higher, and a dedupe key may be forgotten.

SOURCE may be s3://BUCKET/PREFIX. Any time that "store backups" lists can then be restored, whatever
the cleaner has done since. Without --history, it restores the history that was being written at
that time. It needs room for the log and one more segment.

It warns of messages that are past their retention. To keep them, change the setting with "store
config" before anything else opens the new store for writing.

` + timeHelp + "\n\n" + bucketHelp,
	JSON: `{"dir","segments","bytes","copied_bytes","last_stored_at"} of the new store.`,
	Examples: []string{
		`store restore --dir data /mnt/backups/data`,
		`store restore --dir before-the-mistake data --until "2026-08-01 12:00"`,
		`store restore --dir data s3://my-bucket/orders --until 15m --identity backup.key`,
	},
	Flags: []cmdline.Flag{
		untilFlag.Described("stop after the last write that was stored by `TIME`"), identityFlag, historyFlag,
	},
	MaxArgs: 1,
	Run:     action(runRestore),
}

func runRestore(c *call) error {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return c.Usagef("SOURCE is missing; give the backup's directory, or s3://BUCKET/PREFIX")
	}
	restore, err := c.restorerFrom(c.Args[0])
	if err != nil {
		return err
	}
	dir, err := c.dir()
	if err != nil {
		return err
	}
	until := untilFlag.Of(c)
	if c.Has(untilFlag) && until.IsZero() { // which the library would take for no limit
		until = until.Add(time.Nanosecond)
	}
	bar := c.StartProgress("Restoring", output.BytesOfTotal)
	made, err := restore(dir, until, bar.Update)
	bar.Finish()
	if err != nil {
		return err
	}
	if c.Has(untilFlag) && made.LastStoredAt.IsZero() {
		c.Warnf("nothing had been stored by the time of --until, so the new store is empty")
	}
	r := copyReportOf(dir, made)
	return r.print(c, "Restored "+r.size()+" to "+r.Dir+".")
}

// A restorer makes a store in a directory. Its errors have their hints.
type restorer func(dir string, until time.Time, progress func(done, total int64)) (braid.CopyReport, error)

// restorerFrom checks the command line against the kind of source.
func (c *call) restorerFrom(source string) (restorer, error) {
	failure := func(err error) error {
		if err == nil {
			return nil
		}
		return restoreFailure(c, err)
	}
	if s3backup.IsAddress(source) {
		opts, err := c.bucketOptions()
		return func(dir string, until time.Time, progress func(done, total int64)) (braid.CopyReport, error) {
			opts.Progress = progress
			made, err := s3backup.Restore(c.Ctx, source, dir, until, opts)
			return made, bucketFailure(err, failure)
		}, err
	}
	if err := c.refuseBucketFlags(identityFlag, historyFlag); err != nil {
		return nil, err
	}
	return func(dir string, until time.Time, progress func(done, total int64)) (braid.CopyReport, error) {
		made, err := braid.Restore(c.Ctx, source, dir, until, braid.Options{Logger: c.Logger(), Progress: progress})
		return made, failure(err)
	}, c.checkDirectory(source)
}

// restoreFailure gives the hints that differ from other commands', whose source is the store in --dir.
func restoreFailure(c *call, err error) error {
	status, hint := exit.Classify(err)
	inDest := isAboutDest(err)
	switch {
	case errors.Is(err, backup.ErrNoViews):
		hint = `Every message is there. Run "store rebuild" on the new store to finish.`
	case c.Ctx.Err() != nil:
		hint = "No store was made. Run the command again."
	case inDest && status != exit.Failed:
		hint = "--dir or BRAID_DIR names the store to make, and SOURCE the backup."
	case errors.Is(err, braid.ErrNotStore):
		hint = `SOURCE must be the directory that "store backup" wrote, or another store.`
	case status == exit.Damaged:
		hint = `No store was made. Use another backup, or copy SOURCE and run "store repair" on the copy.`
	}
	return exit.Error(status, err, hint)
}
