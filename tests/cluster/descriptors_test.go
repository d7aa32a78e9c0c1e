//go:build unix

package cluster_test

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"

	"github.com/braidlog/braid/internal/testkit/clustertest"
)

var startingLimit = sync.OnceValues(func() (limit syscall.Rlimit, err error) {
	err = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return limit, err
})

// allowDescriptors runs in a child. Files and sockets that it has open stay so.
func allowDescriptors(allow bool) error {
	limit, err := startingLimit()
	if err != nil {
		return err
	}
	if !allow {
		limit.Cur = 3 // which standard input, output and error have taken
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

func TestAProcessRecoversFromItsLimitOnOpenFiles(t *testing.T) {
	c := newTrio(t, forFaults)
	leader := c.leader()
	for _, p := range []*process{leader, c.besides(leader)[0]} {
		_, err := p.ask(request{DenyDescriptors: true})
		must(t, err)
		clustertest.Eventually(t, "a file and a connection that fail", func() error {
			_, _ = c.besides(p)[0].ask(request{FillBytes: 32 << 10}) // It may have to wait for an election.
			_, _ = c.admin.Status(t.Context())
			for _, step := range []string{"open .*", "accept.*"} {
				if len(c.logged("node="+p.Name+" .*"+step+"too many open files")) == 0 {
					return errors.New("the log has no failure of " + step)
				}
			}
			return nil
		})
		_, err = p.ask(request{AllowDescriptors: true})
		must(t, err)
		c.awaitCaughtUp()
		clustertest.Eventually(t, "a write", func() error {
			_, err := p.ask(request{FillBytes: 8 << 10})
			return err
		})
	}
	clustertest.Eventually(t, "health", func() error {
		members, err := c.admin.Status(t.Context())
		for _, m := range members {
			if m.Trouble != "" || m.Position != members[0].Position {
				return fmt.Errorf("the members are %+v", members)
			}
		}
		return err
	})
	for _, line := range c.logged("has stopped|joins anew|set aside") {
		t.Error(line)
	}
}
