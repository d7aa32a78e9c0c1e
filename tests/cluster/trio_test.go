//go:build unix

package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/cluster/certs"
	"github.com/braidlog/braid/internal/testkit/clustertest"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// A trio is a cluster of three processes, on loopback and under mutual TLS.
type trio struct {
	t      *testing.T
	nodes  []*process
	admin  cluster.Client
	log    *os.File // of all nodes, and of what the test does to them
	routes map[[2]*process]*route
}

// A setup says what a trio is for.
type setup bool

const (
	// forFaults has small logs and timeouts, and connects the nodes through routes that can be cut.
	forFaults setup = true
	// asShipped has the defaults, and nothing between the nodes.
	asShipped setup = false
)

func newTrio(t *testing.T, s setup) *trio {
	effort.NeedFull(t, "it runs three processes")
	dir := t.TempDir()
	log, err := os.OpenFile(filepath.Join(t.ArtifactDir(), "nodes.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(t, err)
	c := &trio{t: t, log: log, routes: map[[2]*process]*route{}}
	t.Cleanup(c.closeLog)
	authority, err := certs.NewAuthority()
	must(t, err)
	file := func(name string, data []byte) string {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	for range 3 {
		c.admin.Peers = append(c.admin.Peers, clustertest.ChildPorts.FreeAddr(t))
	}
	for i, name := range []string{"a", "b", "c"} {
		pair, err := authority.Issue(name, "127.0.0.1")
		must(t, err)
		c.nodes = append(c.nodes, &process{t: t, log: log, childConfig: childConfig{
			Name: name, Addr: c.admin.Peers[i], Peers: c.admin.Peers, Dir: filepath.Join(dir, name),
			Authority: file("ca.pem", authority.Certificate), Certificate: file(name+".pem", pair.Certificate), Key: file(name+".key", pair.Key),
		}})
	}
	if s == forFaults {
		c.addRoutes()
		for _, p := range c.nodes { // A snapshot syncs each segment, so a longer run has larger ones and no more.
			p.SegmentBytes = 64 << 10 * int64(max(*faultsFlag/12, 1))
		}
	}
	must(t, c.nodes[0].create())
	c.admin.TLS, err = c.nodes[0].loadTLS()
	must(t, err)
	for _, p := range c.nodes {
		p.start()
		t.Cleanup(p.kill)
	}
	c.awaitCaughtUp()
	return c
}

// logf puts a line among those of the nodes.
func (c *trio) logf(format string, args ...any) {
	_, err := fmt.Fprintf(c.log, "time=%s TEST %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), fmt.Sprintf(format, args...))
	must(c.t, err)
}

// logged returns the lines of the log that match a pattern.
func (c *trio) logged(pattern string) []string {
	text, err := os.ReadFile(c.log.Name())
	must(c.t, err)
	wanted := regexp.MustCompile(pattern)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return !wanted.MatchString(line) })
}

func (c *trio) closeLog() {
	if c.t.Failed() {
		lines := c.logged(".")
		c.t.Logf("the end of the log, all of which -artifacts keeps:\n%s", strings.Join(lines[max(len(lines)-60, 0):], "\n"))
	}
	must(c.t, c.log.Close())
}

func (c *trio) besides(p *process) []*process {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *process) bool { return other == p })
}

// leader waits for a node to say that it leads, and returns the one with the latest term.
func (c *trio) leader() (leader *process) {
	c.t.Helper()
	clustertest.Eventually(c.t, "a leader", func() error {
		members, err := c.admin.Status(c.t.Context())
		var term cluster.Term
		for _, m := range members {
			if m.Role == cluster.Leader && m.Term > term {
				term, leader = m.Term, c.nodes[slices.Index(c.admin.Peers, m.Addr)]
			}
		}
		if err == nil && leader == nil {
			err = fmt.Errorf("the members are %+v", members)
		}
		return err
	})
	return leader
}

// awaitCaughtUp waits until all three vote, and each has caught up with what was acknowledged before.
func (c *trio) awaitCaughtUp() {
	c.t.Helper()
	clustertest.Eventually(c.t, "three voters", func() error {
		members, err := c.admin.Status(c.t.Context())
		absent := func(m cluster.Member) bool { return m.Role == cluster.Learner || m.Role == cluster.Unreachable }
		if err == nil && (len(members) != len(c.nodes) || slices.ContainsFunc(members, absent)) {
			err = fmt.Errorf("the members are %+v", members)
		}
		return err
	})
	for _, p := range c.nodes {
		clustertest.Eventually(c.t, "a read", func() error {
			_, err := p.ask(request{Call: &call{Kind: readInfo, Topic: "none"}})
			return err
		})
	}
}

// finish checks that all nodes give the same answers, closes them, and checks that each directory is a whole
// plain store which gives them too. A node that has repaired itself would hide that it had diverged.
func (c *trio) finish() (want summary) {
	c.t.Helper()
	clustertest.Eventually(c.t, "equal answers", func() error { // an election may come between two nodes' turns
		for i, p := range c.nodes {
			answer, err := p.ask(request{Summary: true})
			if err != nil {
				return err
			}
			if i == 0 {
				want = answer.Summary
			} else if answer.Summary != want {
				return fmt.Errorf("node %s has %+v, and the first %+v", p.Name, answer.Summary, want)
			}
		}
		return nil
	})
	for _, line := range c.logged("fetches a snapshot|joins anew|level=ERROR|DATA RACE") {
		c.t.Error(line)
	}
	for _, p := range c.nodes {
		p.close()
	}
	for _, p := range c.nodes {
		_, err := braid.Verify(c.t.Context(), p.Dir, braid.Options{})
		must(c.t, err)
		s, err := braid.Open(p.Dir, braid.Options{ReadOnly: true})
		must(c.t, err)
		got, err := summarize(c.t.Context(), s)
		must(c.t, s.Close())
		must(c.t, err)
		if got.Digest != want.Digest { // the tokens differ by the epochs that closing has begun
			c.t.Errorf("the directory of node %s has %+v, want %+v", p.Name, got, want)
		}
	}
	return want
}
