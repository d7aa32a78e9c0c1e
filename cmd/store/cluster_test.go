package main

import (
	"net"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/braidlog/braid/cluster"
)

// addrs VARIABLE... keeps a free loopback address in each.
func cmdAddrs(ts *testscript.TestScript, args []string) {
	for _, name := range args {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		ts.Check(err)
		defer func() { ts.Check(l.Close()) }() // not before the others have theirs
		ts.Setenv(name, l.Addr().String())
	}
}

// await PATTERN ARGS... runs a command again and again, until it succeeds and its output matches.
func cmdAwait(ts *testscript.TestScript, args []string) {
	pattern := regexp.MustCompile(args[0])
	for giveUp := time.Now().Add(time.Minute); ts.Exec("store", args[1:]...) != nil || !pattern.MatchString(ts.ReadFile("stdout")); {
		if time.Now().After(giveUp) {
			ts.Fatalf("it has not come to that")
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// private FILE... checks that only their owner has access to files.
func cmdPrivate(ts *testscript.TestScript, args []string) {
	for _, name := range args {
		info, err := os.Stat(ts.MkAbs(name))
		if ts.Check(err); info.Mode().Perm()&0o077 != 0 {
			ts.Fatalf("%s has the mode %v", name, info.Mode())
		}
	}
}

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
