package commands

import (
	"cmp"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

var repairCommand = &cmdline.Command{
	Name:    "repair",
	Summary: "Keep every intact record, set damaged bytes aside, and list what was lost",
	Details: `Makes a damaged store whole again, and rebuilds its views. It keeps every intact record, including
the records after the damage. The damaged bytes and a copy of the report go to damaged/ in the
store's directory. The exit status is 0 once the store is whole, even if messages were lost.

If it is interrupted, run it again. It needs the writer's lock, never makes a store, and refuses the
directory of a cluster's node.`,
	JSON: `One object, with these fields:
  "damage"         {"file","byte","reason"} for each damaged place in the log
  "lost"           {"topic","queue","first_offset","last_offset"} for each run of lost offsets
  "lost_messages"  the number of those offsets, which are not used again
  "lost_internal"  {"internal","records"} for each kind of the store's own records that was lost,
                   such as cursors and scheduled messages
  "unknown"        true if no index could tell what some damaged bytes held; then a setting, a
                   deletion or a queue's last messages may be lost too, the offsets of those
                   messages will be used again, and "lost" may list messages that were dead
  "set_aside"      the directory with the damaged bytes`,
	Examples: []string{`store repair --dir data`},
	Run:      action(runRepair),
}

const unknownLossWarning = "no index could tell what some of the damaged bytes held, so more may be lost than is listed: " +
	"a queue's last messages, whose offsets will be used again, a change of settings, or a deletion; " +
	"and the list may include offsets that had been cleaned away"

type repairReport struct {
	Damage   []damageRow    `json:"damage"`
	Lost     []lossRow      `json:"lost"`
	Messages int64          `json:"lost_messages"`
	Internal []internalLoss `json:"lost_internal,omitempty"`
	Unknown  bool           `json:"unknown"`
	SetAside string         `json:"set_aside,omitempty"`
}

type lossRow struct {
	Topic string       `json:"topic"`
	Queue string       `json:"queue"`
	First braid.Offset `json:"first_offset"`
	Last  braid.Offset `json:"last_offset"`
}

var lossLayout = output.Layout[lossRow]{
	Header: []string{"TOPIC", "QUEUE", "LOST OFFSETS"},
	Cells:  func(r lossRow) []string { return []string{r.Topic, r.Queue, output.RangeCell(r.First, r.Last)} },
}

// An internalLoss counts the lost records of one of the store's own queues, whose offsets would
// mean nothing to an operator.
type internalLoss struct {
	Internal string `json:"internal"`
	Records  int64  `json:"records"`
}

var lossEffects = map[string]string{
	"cursors":      `a group may get messages again; check "store groups"`,
	"receipts":     "a repeated dedupe key may be stored again, and an ended transaction is forgotten",
	"scheduled":    "these messages will not be delivered",
	"prepared":     `their transactions can only be aborted; check "store pending"`,
	"transactions": "these transactions are gone, and none of their messages is stored",
}

var internalLossLayout = output.Layout[internalLoss]{
	Header: []string{"INTERNAL", "LOST RECORDS", "EFFECT"},
	Cells: func(r internalLoss) []string {
		return []string{r.Internal, output.NumberCell(r.Records), cmp.Or(lossEffects[r.Internal], output.AbsentCell)}
	},
}

func (r *repairReport) add(l braid.Loss) {
	count := int64(l.Last-l.First) + 1
	switch last := len(r.Internal) - 1; {
	case l.Topic != "":
		r.Lost = append(r.Lost, lossRow(l))
		r.Messages += count
	case last >= 0 && r.Internal[last].Internal == l.Queue:
		r.Internal[last].Records += count
	default:
		r.Internal = append(r.Internal, internalLoss{l.Queue, count})
	}
}

func runRepair(c *call) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	if err := refuseNode(dir, replaceNodeHint); err != nil {
		return err
	}
	bar := c.StartProgress("Repairing", output.BytesOfTotal)
	done, err := braid.Repair(c.Ctx, dir, braid.Options{Logger: c.Logger(), Progress: bar.Update})
	bar.Finish()
	if err != nil {
		return repairFailure(c, err)
	}
	report := repairReport{
		Damage: damageRows(done.Damage), Lost: []lossRow{}, Unknown: done.Unknown, SetAside: done.SetAside,
	}
	for _, l := range done.Lost {
		report.add(l)
	}
	if report.Unknown {
		defer c.Warnf(unknownLossWarning) // after the report, and even if that cannot be printed
	}
	if err := report.print(c); err != nil {
		return err
	}
	return c.Out.Flush()
}

// repairFailure gives the hints that differ from other commands', which would send the user here.
func repairFailure(c *call, err error) error {
	switch status, _ := exit.Classify(err); {
	case status == exit.Damaged:
		return exit.Error(status, err, "Repair cannot fix this. Put the named file back from a backup.")
	case c.Ctx.Err() != nil:
		return exit.Error(status, err, `Run "store repair" again. The store may not open until that has finished.`)
	}
	return err
}

func (r *repairReport) print(c *call) error {
	switch {
	case c.JSON:
		return c.JSONLines().Encode(r)
	case len(r.Damage) == 0:
		return c.Sayf("The commit log is whole, and nothing was lost. The views have been made again.")
	}
	if err := printSection(c, damageLayout, r.Damage); err != nil {
		return err
	}
	if err := printSection(c, lossLayout, r.Lost); err != nil {
		return err
	}
	if err := printSection(c, internalLossLayout, r.Internal); err != nil {
		return err
	}
	if err := c.Sayf("Repaired %s, with %s.", output.Counted(len(r.Damage), "damaged place"), r.lost()); err != nil {
		return err
	}
	return c.Sayf("The damaged bytes and a copy of this report are set aside in %s.", r.SetAside)
}

// printSection prints a table and an empty line, or nothing if there are no rows.
func printSection[T any](c *call, l output.Layout[T], rows []T) error {
	if len(rows) == 0 {
		return nil
	}
	if err := output.PrintAll(c.Console, l, rows...); err != nil {
		return err
	}
	return c.Sayf("")
}

// lost sums up the losses, as in "2 messages lost".
func (r *repairReport) lost() string {
	lost := output.Counted(r.Messages, "message")
	if len(r.Internal) > 0 {
		var records int64
		for _, l := range r.Internal {
			records += l.Records
		}
		lost += " and " + output.Counted(records, "internal record")
	}
	if r.Unknown {
		return lost + " lost as far as can be known"
	}
	return lost + " lost"
}
