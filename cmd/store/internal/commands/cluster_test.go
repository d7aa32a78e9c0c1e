package commands

import (
	"testing"

	"github.com/braidlog/braid/cluster"
)

func TestAvailabilityNeedsAMajorityAndItsLeader(t *testing.T) {
	leader, follower := cluster.Member{Voter: true, Role: cluster.Leader, Term: 2}, cluster.Member{Voter: true, Role: cluster.Follower, Term: 2}
	learner, down := cluster.Member{Role: cluster.Learner, Term: 2}, cluster.Member{Voter: true, Role: cluster.Unreachable}
	ahead := cluster.Member{Voter: true, Role: cluster.Follower, Term: 3}
	for name, c := range map[string]struct {
		members []cluster.Member
		want    string
	}{
		"one is down":            {[]cluster.Member{leader, follower, down}, ""},
		"learners do not vote":   {[]cluster.Member{leader, learner, down}, "the cluster has no majority: 1 of 2 voters answered"},
		"nor when they are down": {[]cluster.Member{leader, follower, down, {Role: cluster.Unreachable}}, ""},
		"an election":            {[]cluster.Member{follower, follower, down}, "the cluster has no leader"},
		"a deposed leader":       {[]cluster.Member{leader, ahead, ahead}, "the cluster has no leader"},
	} {
		got := ""
		if err := checkAvailable(c.members); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
