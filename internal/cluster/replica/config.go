package replica

import (
	"cmp"
	"net"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/limits"
)

const (
	// DefaultAddr is where a node is that has been given no address.
	DefaultAddr = "127.0.0.1:7420"

	// electionTicks is the election timeout in heartbeats.
	electionTicks = 10
	// minElectionTimeout keeps a tick long enough for a timer to be accurate.
	minElectionTimeout = 50 * time.Millisecond
	// catchUpFactor is how many times Config.KeepBytes a leader's log may grow to for a member that is catching up.
	catchUpFactor = 64
)

// Config describes a node. Package cluster documents the fields that it has too.
type Config struct {
	Store engine.Config

	Name, Addr, Listen string
	Peers              []string
	Security           transport.Security
	Spare              bool

	Timeout, ElectionTimeout time.Duration
	// KeepBytes is how much of the Raft log a trim keeps. The log is trimmed when it reaches twice this size.
	KeepBytes int64
}

// complete fills in the defaults, and checks the result.
func (c *Config) complete() error {
	c.Addr = cmp.Or(c.Addr, DefaultAddr)
	c.Name = cmp.Or(c.Name, c.Addr)
	c.Listen = cmp.Or(c.Listen, c.Addr)
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, time.Second)
	c.KeepBytes = cmp.Or(c.KeepBytes, 16<<20)
	switch {
	case c.Store.Async || c.Store.ReadOnly:
		return errs.Invalidf("a cluster acknowledges what a majority has synced, " +
			"so it has no Async or ReadOnly option; to only read a node's directory, use braid.Open")
	case c.Timeout < 0 || c.ElectionTimeout < minElectionTimeout:
		return errs.Invalidf("the timeout cannot be negative, nor the election timeout below %v", minElectionTimeout)
	}
	if err := CheckAddrs(c.Addr); err != nil {
		return err
	}
	if err := CheckAddrs(c.Peers...); err != nil {
		return err
	}
	return limits.Name("node", c.Name)
}

// CheckAddrs refuses an address that no connection can be made to.
func CheckAddrs(addrs ...string) error {
	for _, addr := range addrs {
		host, port, err := net.SplitHostPort(addr)
		if number, unknown := net.LookupPort("tcp", port); err != nil || unknown != nil || number == 0 {
			return errs.Invalidf("the address %q is not a host and a port, such as %s", addr, DefaultAddr)
		}
		if host == "" || net.ParseIP(host).IsUnspecified() {
			return errs.Invalidf("the address %q names no host that another node could reach; "+
				"where to listen is a separate option", addr)
		}
		if err := limits.Name("address", addr); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) tick() time.Duration { return c.ElectionTimeout / electionTicks }

// timeoutFor returns how long the cluster may take over so many bytes: Timeout, and a tick for each whole MiB.
func (c *Config) timeoutFor(bytes int) time.Duration {
	return c.Timeout + c.tick()*time.Duration(bytes>>20)
}

// idleTimeout is how long a connection may be silent.
func (c *Config) idleTimeout() time.Duration { return max(2*c.ElectionTimeout, time.Second) }

func (c *Config) member(id memberID) Member {
	return Member{ID: id, Name: c.Name, Addr: c.Addr, Spare: c.Spare}
}
