package cluster

import (
	"context"
	"crypto/tls"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/cluster/transport"
)

// A Client manages a cluster, from one of its nodes or from elsewhere. A node is added by starting it: see [Open].
//
// It keeps no connection between calls, so it needs no closing, and is safe for concurrent use. Its calls fail
// with [ErrUnavailable] if no peer answers, and with [ErrRefused] if none accepts it.
type Client struct {
	_ struct{} // leaves room for more fields

	// Peers are addresses of members, any one of which will do. The default is 127.0.0.1:7420.
	Peers []string
	// TLS and PlainTCP are as in [Config].
	TLS      *tls.Config
	PlainTCP bool
}

func (c Client) admin() (*replica.Admin, error) {
	return replica.NewAdmin(c.Peers, transport.Security{TLS: c.TLS, PlainTCP: c.PlainTCP})
}

// A Role is what a member does at present. A later release may add more.
type Role string

// The roles.
const (
	// Leader orders the writes, and runs schedules, timeouts and consumer groups.
	Leader Role = "leader"
	// Follower is any other voter. It takes writes and queries as the leader does.
	Follower Role = "follower"
	// Learner is a new member, which gets its vote when it has caught up.
	Learner Role = "learner"
	// Unreachable is a member that has not answered the Client.
	Unreachable Role = "unreachable"
)

// A Term numbers a cluster's elections. It only grows, and each has one leader at most.
type Term uint64

// An Index numbers the entries of a cluster's Raft log, each of which holds any number of writes. A member that has
// applied a higher index than another has every write that the other has.
type Index uint64

// A Member is a node, as its cluster lists it and as it describes itself.
type Member struct {
	_ [0]func() // leaves room for fields of any type

	// Name, Addr and Spare are those of its [Config].
	Name, Addr string
	Spare      bool
	// Role is its own view, so a deposed leader may still be a [Leader], with a lower Term than others have.
	Role Role
	// Voter says that it counts towards a majority, as all but learners do, whether or not it is reachable.
	Voter bool

	// Term is the latest that it knows of. This and the next two are zero if it is [Unreachable].
	Term Term
	// Applied is the last entry that it has applied.
	Applied Index
	// Position is the end of the last batch in its commit log, and the same on members that have applied the same.
	Position braid.Position

	// Trouble says what it is failing at, or why it is unreachable, and is empty if all is well. It is for
	// people to read, and its wording may change.
	Trouble string
}

// Status asks each member how it is, and gives each two seconds. It needs no majority, and fails only if none
// of the Client's peers answers. The members are in no particular order.
func (c Client) Status(ctx context.Context) ([]Member, error) {
	admin, err := c.admin()
	if err != nil {
		return nil, err
	}
	reports, err := admin.Status(ctx)
	var members []Member
	for _, r := range reports {
		s := r.Status
		m := Member{
			Name: r.Name, Addr: r.Addr, Spare: r.Spare, Role: Follower, Voter: r.Voter,
			Term: Term(s.Term), Applied: Index(s.Applied), Position: braid.Position(s.Position), Trouble: s.Trouble,
		}
		switch {
		case r.Err != nil:
			m.Role = Unreachable
			m.Trouble = r.Err.Error()
		case s.Leader == r.Name:
			m.Role = Leader
		case !r.Voter:
			m.Role = Learner
		}
		members = append(members, m)
	}
	return members, err
}

// Remove takes a member out of the cluster for good, whether or not it is up. Its calls then fail with
// [ErrRemoved], and its directory stays as it is. It fails with [braid.ErrConflict] if the voters that are up would
// no longer be a majority, and with [braid.ErrNotFound] if no member has the name. It tries until ctx's deadline,
// or else for 15 s.
func (c Client) Remove(ctx context.Context, name string) error {
	admin, err := c.admin()
	if err != nil {
		return err
	}
	return admin.Remove(ctx, name)
}

// Transfer returns once a member is the leader. Writes wait meanwhile, and none is lost. It fails as
// [Client.Remove] does, with [braid.ErrConflict] if the member is down or a learner, or is a spare
// while the leader is not.
func (c Client) Transfer(ctx context.Context, name string) error {
	admin, err := c.admin()
	if err != nil {
		return err
	}
	return admin.Transfer(ctx, name)
}
