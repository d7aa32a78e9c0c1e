package commands

import (
	"errors"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/maintenance/backup"
)

var backupCommand = &cmdline.Command{
	Name:     "backup",
	Summary:  "Copy the store as it is now, while writes go on",
	Synopsis: "DEST",
	Details: `Copies all that has been acknowledged into the directory DEST, which is then a store of its own, and
reads every checksum back. DEST is new, empty, or an earlier backup of this store: then only what
has changed is copied, and the earlier backup stays whole until the new one is. Anything else in
DEST is refused, and so is an address such as s3://bucket, or -. It writes nothing to the store,
and works beside a writer.`,
	Examples: []string{`store backup --dir data /mnt/backups/data`},
	MaxArgs:  1,
	Run:      action(runBackup),
}

// A copyReport describes the store that a backup or a restore has made.
type copyReport struct {
	Dir          string  `json:"dir"`
	Segments     int     `json:"segments"`
	Bytes        int64   `json:"bytes"`
	CopiedBytes  int64   `json:"copied_bytes"`
	LastStoredAt *string `json:"last_stored_at"` // null if it holds no record
}

func copyReportOf(dir string, made braid.CopyReport) copyReport {
	return copyReport{dir, made.Segments, made.Bytes, made.CopiedBytes, output.OptionalTime(made.LastStoredAt)}
}

// print prints the report, with a headline if it is for people.
func (r copyReport) print(c *call, headline string) error {
	if c.JSON {
		return c.JSONLines().Encode(r)
	}
	last := "It holds no record."
	if r.LastStoredAt != nil {
		last = "Its last record was stored at " + *r.LastStoredAt + "."
	}
	if err := c.Sayf("%s", headline); err != nil {
		return err
	}
	return c.Sayf("%s", last)
}

func (r copyReport) size() string {
	return output.SizeCell(r.Bytes) + " in " + output.Counted(r.Segments, "segment")
}

func runBackup(c *call) error {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return c.Usagef("DEST is missing; give the directory to back up into")
	}
	if err := c.checkDirectory(c.Args[0]); err != nil {
		return err
	}
	dir, err := c.dir()
	if err != nil {
		return err
	}
	bar := c.StartProgress("Backing up", output.BytesOfTotal)
	made, err := braid.Backup(c.Ctx, dir, c.Args[0], braid.Options{Logger: c.Logger(), Progress: bar.Update})
	bar.Finish()
	if err != nil {
		return backupFailure(c, err)
	}
	r := copyReportOf(c.Args[0], made)
	return r.print(c,
		"Backed up "+r.size()+" to "+r.Dir+", of which "+output.SizeCell(r.CopiedBytes)+" had to be copied.")
}

// backupFailure gives the hints that differ from other commands', which take every error to be about
// the store in --dir.
func backupFailure(c *call, err error) error {
	status, hint := exit.Classify(err)
	_, inDest := errors.AsType[*backup.DestError](err)
	switch {
	case c.Ctx.Err() != nil:
		hint = "An earlier backup in DEST is still whole. Run the command again to finish."
	case errors.Is(err, braid.ErrNoSpace):
		hint = "Make room on the disk of DEST, then try again. It needs room for what has changed beside the earlier backup."
	case inDest && errors.Is(err, braid.ErrLocked):
		hint = "Another backup or an application is writing to DEST. Wait for it, or back up into another directory."
	case inDest && status != exit.Failed:
		hint = "DEST must be a new directory, an empty one, or an earlier backup of the store in --dir."
	case status == exit.Damaged:
		hint = `An earlier backup in DEST is as it was; keep it. Run "store verify" to see how far the damage goes.`
	}
	return exit.Error(status, err, hint)
}
