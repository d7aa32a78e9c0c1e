package cluster

import (
	"context"
	"crypto/tls"

	"github.com/braidlog/braid/internal/peer"
	"github.com/braidlog/braid/internal/replica"
)

// A Client manages a cluster, from one of its nodes or from elsewhere. A node is added by starting it: see [Open].
type Client struct {
	// Peers are addresses of members, any one of which will do. The default is 127.0.0.1:7420.
	Peers []string
	// TLS and PlainTCP are as in [Config].
	TLS      *tls.Config
	PlainTCP bool
}

func (c Client) admin() (*replica.Admin, error) {
	return replica.NewAdmin(c.Peers, peer.Security{TLS: c.TLS, PlainTCP: c.PlainTCP})
}

// A Role is what a member does at present.
type Role string

// The roles.
const (
	Leader   Role = "leader"
	Follower Role = "follower"
	// Learner is a new member, which gets its vote when it has caught up.
	Learner Role = "learner"
	// Unreachable is a member that has not answered the Client.
	Unreachable Role = "unreachable"
)

// A Member is a node, as it describes itself.
type Member struct {
	Name, Addr string
	Role       Role
	Spare      bool
	Voter      bool // as all but learners are
	// Term counts the elections that the node knows of, and Applied is the index of the last entry of the
	// Raft log that it has carried out.
	Term, Applied uint64
	// Position is the length of its commit log, which is the same on nodes that have applied the same.
	Position int64
	// Trouble says what the node is failing at, or why it is unreachable. It is empty if all is well.
	Trouble string
}

// Status asks each member how it is, and gives each two seconds. It needs no majority, and fails only if none
// of the Client's peers answers.
func (c Client) Status(ctx context.Context) ([]Member, error) {
	admin, err := c.admin()
	if err != nil {
		return nil, err
	}
	reports, err := admin.Status(ctx)
	var members []Member
	for _, r := range reports {
		s := r.Status
		m := Member{r.Name, r.Addr, Follower, r.Spare, r.Voter, s.Term, s.Applied, int64(s.Position), s.Trouble}
		switch {
		case r.Err != nil:
			m.Role, m.Trouble = Unreachable, r.Err.Error()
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
// [ErrRemoved], and its folder stays as it is. It fails with [braid.ErrConflict] if the voters that are up would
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
