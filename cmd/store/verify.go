package main

import (
	"errors"

	"github.com/braidlog/braid"
)

var verifyCommand = &command{
	name:    "verify",
	summary: "Check every checksum, and every view against the log",
	details: `Reads the whole store and lists the places that are damaged. If there are any, the exit status is
3, and the error says which of "store rebuild" and "store repair" fixes them. It writes nothing,
and works beside a writer and on a store that does not open.`,
	examples: []string{`store verify --dir data`},
	run:      runVerify,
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

var damageLayout = layout[damageRow]{
	header: []string{"FILE", "BYTE", "DAMAGE"},
	cells:  func(r damageRow) []string { return []string{r.File, numberCell(r.Byte), r.Reason} },
}

func damageRows(all []*braid.DamageError) []damageRow {
	rows := make([]damageRow, len(all))
	for i, d := range all {
		rows[i] = damageRow(*d)
	}
	return rows
}

func runVerify(c *call) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	bar := c.startProgress("Verifying", bytesOfTotal)
	found, err := braid.Verify(c.ctx, dir, braid.Options{Logger: c.logger(), Progress: bar.update})
	bar.finish()

	report := verifyReport{err == nil, found.Segments, found.Records, found.Messages, damageRows(found.Damage), ""}
	switch {
	case err == nil:
	case !errors.Is(err, braid.ErrDamaged):
		return err
	case found.LogDamaged && isNode(dir):
		report.Remedy = "replace"
		err = &failure{exitDamaged, err, "The commit log of this node is damaged. " + replaceNodeHint}
	case found.LogDamaged:
		report.Remedy = "repair"
		err = &failure{exitDamaged, err, `The commit log is damaged. Copy the directory, then run "store repair", which keeps every intact record and lists what was lost.`}
	default:
		report.Remedy = "rebuild"
		err = &failure{exitDamaged, err, `The commit log is whole, so nothing is lost. Run "store rebuild" to make the views again.`}
	}
	printErr := report.print(c)
	if err != nil {
		return err
	}
	return printErr
}

func (r *verifyReport) print(c *call) error {
	switch {
	case jsonFlag.on(c):
		return c.jsonLines().Encode(r)
	case !r.OK:
		return printAll(c, damageLayout, r.Damage...)
	}
	return c.sayf("No damage found in %s: %s, %s among them.",
		counted(r.Segments, "segment"), counted(r.Records, "record"), counted(r.Messages, "message"))
}
