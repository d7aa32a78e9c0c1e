package commands

import (
	"errors"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/maintenance/backup"
	"github.com/braidlog/braid/s3backup"
)

var backupCommand = &cmdline.Command{
	Name:     "backup",
	Summary:  "Copy the store as it is now, while writes go on",
	Synopsis: "DEST",
	Details: `Copies all that has been acknowledged into the directory DEST, which is then a store of its own, and
reads every checksum back. It works beside a writer.

DEST is new, empty, or an earlier backup of this store. In the last case only what has changed is
copied, and the earlier backup stays whole until the new one is. That needs room for the changes, or
for the whole log on a file system without hard links. DEST is refused if it lies inside the store,
holds other files, has been written to, or may hold messages that the store has lost in a repair or
a restore. Use a new directory then.

If DEST is s3://BUCKET/PREFIX, it makes or updates a backup from which any moment within --keep can
be restored, and deletes the objects that no such moment needs. --follow, --keep and --recipient
apply only to a bucket.

With --follow, each write reaches the bucket within two seconds. The follower reports its lag and
its last error to the store's health, through the file backup-status. It retries every failure,
except for wrong credentials or a missing bucket at its start, and another store's backup. When it
is interrupted, it sends the last writes and ends with the exit status 0 if it could.

` + bucketHelp,
	JSON: `For a directory, {"dir","segments","bytes","copied_bytes","last_stored_at"}. For a bucket,
{"address","objects","copied_bytes","last_stored_at"}. "copied_bytes" leaves out what an earlier
backup had. --follow prints nothing.`,
	Examples: []string{
		`store backup --dir data /mnt/backups/data`,
		`store backup --dir data s3://my-bucket/orders --follow --keep 30d --recipient age1...`,
	},
	Flags:   []cmdline.Flag{followBackupFlag, keepFlag, recipientFlag},
	MaxArgs: 1,
	Run:     action(runBackup),
}

var followBackupFlag = cmdline.Switch("follow", "keep the backup current until interrupted")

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
	if err := c.Sayf("%s", headline); err != nil {
		return err
	}
	return c.Sayf("%s", lastRecordSentence(r.LastStoredAt))
}

func lastRecordSentence(storedAt *string) string {
	if storedAt == nil {
		return "It holds no record."
	}
	return "Its last record was stored at " + *storedAt + "."
}

func (r copyReport) size() string {
	return output.SizeCell(r.Bytes) + " in " + output.Counted(r.Segments, "segment")
}

func runBackup(c *call) error {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return c.Usagef("DEST is missing; give the directory to back up into, or s3://BUCKET/PREFIX")
	}
	if s3backup.IsAddress(c.Args[0]) {
		return backUpToBucket(c, c.Args[0])
	}
	if err := c.refuseBucketFlags(followBackupFlag, keepFlag, recipientFlag); err != nil {
		return err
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
	inDest := isAboutDest(err)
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

func isAboutDest(err error) bool {
	_, is := errors.AsType[*backup.DestError](err)
	return is
}

// A bucketReport says what a backup has sent to a bucket.
type bucketReport struct {
	Address      string  `json:"address"`
	Objects      int64   `json:"objects"`
	CopiedBytes  int64   `json:"copied_bytes"`
	LastStoredAt *string `json:"last_stored_at"` // null if it holds no record
}

func backUpToBucket(c *call, address string) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	opts, err := c.bucketOptions()
	if err != nil {
		return err
	}
	if followBackupFlag.On(c) {
		return bucketFailure(s3backup.Follow(c.Ctx, dir, address, opts), nil)
	}
	bar := c.StartProgress("Backing up", output.BytesOfTotal)
	opts.Progress = bar.Update
	sent, err := s3backup.Backup(c.Ctx, dir, address, opts)
	bar.Finish()
	if err != nil {
		return bucketFailure(err, nil)
	}
	r := bucketReport{address, sent.Objects, sent.Bytes, output.OptionalTime(sent.LastStoredAt)}
	if c.JSON {
		return c.JSONLines().Encode(r)
	}
	size := output.SizeCell(r.CopiedBytes) + " in " + output.Counted(r.Objects, "object")
	if err := c.Sayf("Sent %s to %s.", size, address); err != nil {
		return err
	}
	return c.Sayf("%s", lastRecordSentence(r.LastStoredAt))
}
