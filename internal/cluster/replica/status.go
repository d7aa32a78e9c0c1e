package replica

import (
	"cmp"
	"context"
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// NodeStatus is what one node says of itself.
type NodeStatus struct {
	Name     string             `json:"name"`
	Members  []Member           `json:"members"`
	Leader   string             `json:"leader"` // its name, if known
	Term     uint64             `json:"term"`
	Applied  uint64             `json:"applied"`
	Position commitlog.Position `json:"position"`
	Trouble  string             `json:"trouble"`
}

func (n *Node) handleStatus(context.Context, struct{}) (s NodeStatus, _ error) {
	s.Name = n.config.Name
	if err := n.Health(); err != nil {
		s.Trouble = err.Error()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.member == nil {
		return s, fmt.Errorf("%w: node %q: %s", errs.Unavailable, s.Name, cmp.Or(s.Trouble, "it is joining"))
	}
	leader, _ := n.member.roster.byID(n.member.lead)
	s.Position = n.store.lastApplied().End
	s.Members = n.member.roster.Members
	s.Leader = leader.Name
	s.Term = n.member.term
	s.Applied = n.member.applied
	return s, nil
}
