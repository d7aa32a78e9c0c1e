package replica

import (
	"encoding/json"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/internal/cluster/raftlog"
)

// A memberID is what Raft knows a node by. A node that has lost its Raft log has forgotten its votes and
// promises, so it comes back under a new one. Its name stays.
type memberID uint64

// maxMemberID keeps clear of the ids that Raft has for itself.
const maxMemberID memberID = 1<<63 - 1

// A Member is a node as its cluster lists it.
type Member struct {
	ID    memberID `json:"id"`
	Name  string   `json:"name"`
	Addr  string   `json:"addr"`
	Voter bool     `json:"voter"`
	Spare bool     `json:"spare"`
}

// A roster is a cluster's members as of an entry. It is replaced, never changed.
type roster struct {
	Cluster uint64   `json:"cluster"` // random, so that two clusters cannot mix
	Index   uint64   `json:"index"`
	Members []Member `json:"members"`
}

func (r roster) find(is func(Member) bool) (m Member, found bool) {
	if i := slices.IndexFunc(r.Members, is); i >= 0 {
		return r.Members[i], true
	}
	return m, false
}

func (r roster) byID(id memberID) (Member, bool) {
	return r.find(func(m Member) bool { return m.ID == id })
}

func (r roster) byName(name string) (Member, bool) {
	return r.find(func(m Member) bool { return m.Name == name })
}

func (r roster) voters() (ids []memberID) {
	for _, m := range r.Members {
		if m.Voter {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// addrsBesides returns the addresses of all members but self. That of the member first comes first.
func (r roster) addrsBesides(self, first memberID) (addrs []string) {
	for _, other := range r.Members {
		if other.ID == first && first != self {
			addrs = append([]string{other.Addr}, addrs...)
		} else if other.ID != self {
			addrs = append(addrs, other.Addr)
		}
	}
	return addrs
}

func (r roster) confState() *raftpb.ConfState {
	s := raftpb.EnsureConfState(nil)
	for _, m := range r.Members {
		if m.Voter {
			s.Voters = append(s.Voters, uint64(m.ID))
		} else {
			s.Learners = append(s.Learners, uint64(m.ID))
		}
	}
	return s
}

// A change adds, alters or removes one member.
type change struct {
	Member  Member `json:"member"`
	Removes bool   `json:"removes"`
}

func (c change) raftType() raftpb.ConfChangeType {
	switch {
	case c.Removes:
		return raftpb.ConfChangeRemoveNode
	case c.Member.Voter:
		return raftpb.ConfChangeAddNode
	}
	return raftpb.ConfChangeAddLearnerNode
}

// after returns the roster once the entry at an index has made a change.
func (r roster) after(index uint64, c change) roster {
	i := slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == c.Member.ID })
	r.Index = index
	r.Members = slices.Clone(r.Members)
	switch {
	case i >= 0 && c.Removes:
		r.Members = slices.Delete(r.Members, i, i+1)
	case i >= 0:
		r.Members[i] = c.Member
	case !c.Removes:
		r.Members = append(r.Members, c.Member)
	}
	return r
}

// An identity is a node's own id and its roster. The Raft log stores it beside the entries.
type identity struct {
	Self   memberID `json:"self"`
	Roster roster   `json:"roster"`
}

// A snapshotMeta is the point from which a member's Raft log starts, with the roster at that point. The snapshot's data
// is the commit log of any store that has applied at least that entry.
type snapshotMeta struct {
	Point  raftlog.Point `json:"point"`
	Roster roster        `json:"roster"`
}

// encode returns a value's JSON. Marshalling cannot fail for these types.
func encode[T identity | savedIdentity | roster | change](value T) []byte {
	text, _ := json.Marshal(value)
	return text
}
