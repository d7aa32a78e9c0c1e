package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/braidlog/braid/cluster"
)

var clusterStatusCommand = &command{
	name:     "status",
	summary:  "Show each member's role, and how far it has come",
	synopsis: "[--peers HOST:PORT,...] (--certs CERTS | --plain-tcp)",
	details: `Asks --peers who the members are, and then each member how it is. One peer that is up is enough. The
exit status is 4 unless there is a leader and a majority of the voters answers.`,
	examples: []string{`store cluster status --certs certs --peers 10.0.0.1:7420,10.0.0.2:7420`},
	flags:    clientFlags,
	run:      runClusterStatus,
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

var memberLayout = layout[memberRow]{
	header: []string{"NAME", "ADDRESS", "ROLE", "SPARE", "TERM", "APPLIED", "POSITION", "TROUBLE"},
	cells: func(r memberRow) []string {
		spare := "no"
		if r.Spare {
			spare = "yes"
		}
		return []string{
			r.Name, r.Addr, string(r.Role), spare,
			optionalCell(r.Term), optionalCell(r.Applied), optionalCell(r.Position), cmp.Or(r.Trouble, absentCell),
		}
	},
}

func runClusterStatus(c *call) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	members, err := client.Status(c.ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(members, func(a, b cluster.Member) int { return cmp.Compare(a.Name, b.Name) })
	rows := make([]memberRow, len(members))
	for i, m := range members {
		rows[i] = memberRow{Name: m.Name, Addr: m.Addr, Role: m.Role, Spare: m.Spare, Trouble: strings.ReplaceAll(m.Trouble, "\n", "; ")}
		if m.Role != cluster.Unreachable {
			rows[i].Term = new(int64(m.Term))
			rows[i].Applied = new(int64(m.Applied))
			rows[i].Position = new(int64(m.Position))
		}
	}
	printErr := printAll(c, memberLayout, rows...)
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
		return &failure{exitFailed, fmt.Errorf("the cluster has no majority: %d of %d voters answered", up, voters),
			"Start the members that are unreachable, or repair the network."}
	case ledTerm == 0 || ledTerm < term:
		return &failure{exitFailed, errors.New("the cluster has no leader"),
			"An election takes a few seconds. If this lasts, see whether the nodes can reach each other."}
	}
	return nil
}
