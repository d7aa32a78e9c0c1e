package commands

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
)

var clusterStatusCommand = &cmdline.Command{
	Name:     "status",
	Summary:  "Show each member's role, and how far it has come",
	Synopsis: "[--peers HOST:PORT,...] (--certs CERTS | --plain-tcp)",
	Details: `Asks --peers who the members are, and then gives each member two seconds to say how it is. One peer
that is up is enough. A member's role is leader, follower, unreachable, or learner, which gets its
vote when it has caught up. The exit status is 4 unless there is a leader and a majority of the
voters answers.`,
	JSON: `{"name","addr","role","spare","term","applied","position"} for each member. "term" is the last
election that the member knows of, "applied" the last Raft entry that it has carried out, and
"position" the length of its commit log. They are null if it is unreachable. "trouble" is added if
the member is failing or unreachable.`,
	Examples: []string{`store cluster status --certs certs --peers 10.0.0.1:7420,10.0.0.2:7420`},
	Flags:    clientFlags,
	Run:      action(runClusterStatus),
}

// A memberRow has no numbers if its member is unreachable.
type memberRow struct {
	Name     string       `json:"name"`
	Addr     string       `json:"addr"`
	Role     cluster.Role `json:"role"`
	Spare    bool         `json:"spare"`
	Term     *int64       `json:"term"`
	Applied  *int64       `json:"applied"`
	Position *int64       `json:"position"`
	Trouble  string       `json:"trouble,omitempty"`
}

var memberLayout = output.Layout[memberRow]{
	Header: []string{"NAME", "ADDRESS", "ROLE", "SPARE", "TERM", "APPLIED", "POSITION", "TROUBLE"},
	Cells: func(r memberRow) []string {
		spare := "no"
		if r.Spare {
			spare = "yes"
		}
		return []string{
			r.Name, r.Addr, string(r.Role), spare,
			output.OptionalCell(r.Term), output.OptionalCell(r.Applied), output.OptionalCell(r.Position), cmp.Or(
				r.Trouble, output.AbsentCell),
		}
	},
}

func runClusterStatus(c *call) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	members, err := client.Status(c.Ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(members, func(a, b cluster.Member) int { return cmp.Compare(a.Name, b.Name) })
	rows := make([]memberRow, len(members))
	for i, m := range members {
		rows[i] = memberRow{
			Name: m.Name, Addr: m.Addr, Role: m.Role, Spare: m.Spare,
			Trouble: strings.ReplaceAll(m.Trouble, "\n", "; "),
		}
		if m.Role != cluster.Unreachable {
			rows[i].Term = new(int64(m.Term))
			rows[i].Applied = new(int64(m.Applied))
			rows[i].Position = new(int64(m.Position))
		}
	}
	printErr := output.PrintAll(c.Console, memberLayout, rows...)
	if err := checkAvailable(members); err != nil {
		return err
	}
	return printErr
}

// checkAvailable says why members could not take a write. A leader does not count once another
// member knows of a later term.
func checkAvailable(members []cluster.Member) error {
	var voters, up int
	var term, ledTerm cluster.Term
	for _, m := range members {
		if m.Voter {
			voters++
		}
		if m.Role == cluster.Leader || m.Role == cluster.Follower {
			up++
		}
		term = max(term, m.Term)
		if m.Role == cluster.Leader {
			ledTerm = max(ledTerm, m.Term)
		}
	}
	switch {
	case 2*up <= voters:
		return exit.Error(exit.Failed, fmt.Errorf("the cluster has no majority: %d of %d voters answered", up, voters),
			"Start the members that are unreachable, or repair the network.")
	case ledTerm == 0 || ledTerm < term:
		return exit.Error(exit.Failed, errors.New("the cluster has no leader"),
			"An election takes a few seconds. If this lasts, see whether the nodes can reach each other.")
	}
	return nil
}
