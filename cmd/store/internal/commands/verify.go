package commands

import (
	"errors"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/s3backup"
)

var verifyCommand = &cmdline.Command{
	Name:    "verify",
	Summary: "Check every checksum, and every view against the log",
	Details: `Reads the whole store and lists the first thousand damaged places. The torn end that a crash leaves
is not damage. It writes nothing, and works beside a writer and on a store that does not open. If it
finds damage, the exit status is 3 and the error names the remedy:

  rebuild  only views or the checkpoint are damaged, and "store rebuild" loses nothing
  repair   the log is damaged; copy the directory, then run "store repair"
  replace  the log of a cluster's node is damaged; start the node with an empty directory

Given s3://BUCKET/PREFIX, it checks that backup without restoring it: that no object is missing, and
the checksum of each. With --identity it decrypts them too. It cannot tell that the very last
objects have been removed.

` + bucketHelp,
	JSON: `For a store, {"ok","segments","records","messages","damage","remedy"}. "damage" lists
{"file","byte","reason"}, and "messages" includes dead messages that are still in the log. For a
bucket, {"ok","objects","bytes","encrypted","damage"}, where "damage" lists texts.`,
	Synopsis: "[s3://BUCKET/PREFIX]",
	Examples: []string{`store verify --dir data`, `store verify s3://my-bucket/orders --identity backup.key`},
	Flags:    []cmdline.Flag{identityFlag},
	MaxArgs:  1,
	Run:      action(runVerify),
}

type verifyReport struct {
	OK       bool        `json:"ok"`
	Segments int         `json:"segments"`
	Records  int64       `json:"records"`
	Messages int64       `json:"messages"`
	Damage   []damageRow `json:"damage"`
	Remedy   string      `json:"remedy,omitempty"` // the command to run
}

type damageRow struct {
	File   string `json:"file"`
	Byte   int64  `json:"byte"`
	Reason string `json:"reason"`
}

var damageLayout = output.Layout[damageRow]{
	Header: []string{"FILE", "BYTE", "DAMAGE"},
	Cells:  func(r damageRow) []string { return []string{r.File, output.NumberCell(r.Byte), r.Reason} },
}

func damageRows(all []*braid.DamageError) []damageRow {
	rows := make([]damageRow, len(all))
	for i, d := range all {
		rows[i] = damageRow(*d)
	}
	return rows
}

func runVerify(c *call) error {
	if len(c.Args) > 0 {
		return verifyBucket(c, c.Args[0])
	}
	if err := c.refuseBucketFlags(identityFlag); err != nil {
		return err
	}
	dir, err := c.dir()
	if err != nil {
		return err
	}
	bar := c.StartProgress("Verifying", output.BytesOfTotal)
	found, err := braid.Verify(c.Ctx, dir, braid.Options{Logger: c.Logger(), Progress: bar.Update})
	bar.Finish()

	report := verifyReport{err == nil, found.Segments, found.Records, found.Messages, damageRows(found.Damage), ""}
	switch {
	case err == nil:
	case !errors.Is(err, braid.ErrDamaged):
		return err
	case found.LogDamaged && isNode(dir):
		report.Remedy = "replace"
		err = exit.Error(exit.Damaged, err, "The commit log of this node is damaged. "+replaceNodeHint)
	case found.LogDamaged:
		report.Remedy = "repair"
		err = exit.Error(exit.Damaged, err,
			`The commit log is damaged. Copy the directory, then run "store repair", which keeps every intact record and lists what was lost.`)
	default:
		report.Remedy = "rebuild"
		err = exit.Error(exit.Damaged, err,
			`The commit log is whole, so nothing is lost. Run "store rebuild" to make the views again.`)
	}
	printErr := report.print(c)
	if err != nil {
		return err
	}
	return printErr
}

func (r *verifyReport) print(c *call) error {
	switch {
	case c.JSON:
		return c.JSONLines().Encode(r)
	case !r.OK:
		return output.PrintAll(c.Console, damageLayout, r.Damage...)
	}
	return c.Sayf("No damage found in %s: %s, %s among them.",
		output.Counted(r.Segments, "segment"), output.Counted(r.Records, "record"), output.Counted(r.Messages, "message"))
}

type bucketVerifyReport struct {
	OK        bool     `json:"ok"`
	Objects   int      `json:"objects"`
	Bytes     int64    `json:"bytes"`
	Encrypted bool     `json:"encrypted"`
	Damage    []string `json:"damage"`
}

func verifyBucket(c *call, address string) error {
	if !s3backup.IsAddress(address) {
		return c.Usagef("the argument must be an address such as s3://BUCKET/PREFIX; give a directory as --dir")
	}
	opts, err := c.bucketOptions()
	if err != nil {
		return err
	}
	bar := c.StartProgress("Verifying", output.BytesOfTotal)
	opts.Progress = bar.Update
	found, err := s3backup.Verify(c.Ctx, address, opts)
	bar.Finish()
	if err != nil && len(found.Damage) == 0 {
		return bucketFailure(err, nil)
	}
	report := bucketVerifyReport{err == nil, found.Objects, found.Bytes, found.Encrypted, []string{}}
	for _, damage := range found.Damage {
		report.Damage = append(report.Damage, damage.Error())
	}
	printErr := report.print(c)
	if err != nil {
		return bucketFailure(err, nil)
	}
	return printErr
}

func (r *bucketVerifyReport) print(c *call) error {
	switch {
	case c.JSON:
		return c.JSONLines().Encode(r)
	case !r.OK:
		cells := func(damage string) []string { return []string{damage} }
		return output.PrintAll(c.Console, output.Layout[string]{Header: []string{"DAMAGE"}, Cells: cells}, r.Damage...)
	case r.Encrypted && !c.Has(identityFlag):
		c.Notef("Add --identity to check that your key decrypts the backup.")
	}
	return c.Sayf("No damage found in %s of %s.", output.Counted(r.Objects, "object"), output.SizeCell(r.Bytes))
}
