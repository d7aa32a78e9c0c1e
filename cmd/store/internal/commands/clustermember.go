package commands

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
)

const memberSynopsis = "[--peers HOST:PORT,...] (--certs CERTS | --plain-tcp) NAME"

var clusterTransferCommand = &cmdline.Command{
	Name:     "transfer",
	Summary:  "Make a member the leader",
	Synopsis: memberSynopsis,
	Details: `Returns once the member NAME is the leader. Writes wait meanwhile, and none is lost. It tries for 15
seconds. The exit status is 1 for an unknown name, and 4 if the member is down, still catching up,
or a spare while the leader is not.`,
	JSON:     `{"name","outcome"}`,
	Examples: []string{`store cluster transfer --certs certs --peers 10.0.0.1:7420 b`},
	Flags:    clientFlags,
	MaxArgs:  1,
	Run: action(memberChange{
		apply: cluster.Client.Transfer, outcome: "leader", report: "Node %s is the leader.",
		conflictHint: `See "store cluster status". A node of "store cluster run" is a spare unless it has --no-spare.`,
	}.run),
}

var clusterRemoveCommand = &cmdline.Command{
	Name:     "remove",
	Summary:  "Take a member out of the cluster for good",
	Synopsis: memberSynopsis,
	Details: `Removes the member NAME, whether or not it is up, and leaves its directory as it is. It tries for 15
seconds. The exit status is 1 for an unknown name, and 4 if the voters that are up would no longer
be a majority.

To replace a node, do not remove it: start a node of the same name with an empty directory.`,
	JSON:     `{"name","outcome"}`,
	Examples: []string{`store cluster remove --certs certs --peers 10.0.0.1:7420 c`},
	Flags:    clientFlags,
	MaxArgs:  1,
	Run: action(memberChange{
		apply: cluster.Client.Remove, outcome: "removed", report: "Removed node %s. Its directory is as it was.",
		conflictHint: `See "store cluster status". First start or remove the members that are down. The last member cannot be removed.`,
	}.run),
}

// A memberChange is something that the leader does to one member.
type memberChange struct {
	apply           func(cluster.Client, context.Context, string) error
	outcome, report string // with --json, and without
	conflictHint    string
}

func (m memberChange) run(c *call) error {
	if len(c.Args) == 0 {
		return c.Usagef(`NAME is missing; "store cluster status" lists the members`)
	}
	name := c.Args[0]
	client, err := c.client()
	if err != nil {
		return err
	}
	switch err := m.apply(client, c.Ctx, name); {
	case errors.Is(err, braid.ErrConflict):
		return exit.Error(exit.Failed, err, m.conflictHint)
	case errors.Is(err, context.DeadlineExceeded), err != nil && c.Ctx.Err() != nil:
		_, hint := exit.Classify(err)
		return exit.Error(exit.Failed, fmt.Errorf("no leader has confirmed the change: %w", err),
			strings.TrimSpace("It may yet take effect. "+hint))
	case err != nil:
		return err
	case c.JSON:
		return c.JSONLines().Encode(map[string]string{"name": name, "outcome": m.outcome})
	}
	return c.Sayf(m.report, name)
}
