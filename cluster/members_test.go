package cluster_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/internal/cluster/certs"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/testkit/clustertest"
)

func TestRefusedCertificate(t *testing.T) {
	r := newRig(t, 1, nil)
	good := r.nodes[0].config.TLS
	other, err := certs.NewAuthority()
	must(t, err)
	foreign, err := other.TLS("stranger", "127.0.0.1")
	must(t, err)
	trusting := foreign.Clone() // so that it is the node that refuses
	trusting.RootCAs = good.RootCAs
	none := &tls.Config{RootCAs: good.RootCAs, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return new(tls.Certificate), nil
	}}
	none.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &foreign.Certificates[0], nil }
	for name, c := range map[string]*tls.Config{"another authority": foreign, "its certificate": trusting, "no certificate": none, "plain TCP": nil} {
		t.Log(name)
		client := cluster.Client{Peers: r.addrs()[:1], TLS: c, PlainTCP: c == nil}
		_, err := client.Status(t.Context())
		wantError(t, err, cluster.ErrRefused)
		wantError(t, client.Remove(t.Context(), "a"), cluster.ErrRefused)
		_, err = cluster.Open(t.Context(), t.TempDir(), cluster.Config{
			Addr: clustertest.InProcessPorts.FreeAddr(t), Peers: client.Peers, TLS: c, PlainTCP: c == nil,
		})
		wantError(t, err, cluster.ErrRefused)
	}
	if members := r.status(); len(members) != 1 {
		t.Errorf("the members are %+v", members)
	}
}

func TestConfigsThatAreRefused(t *testing.T) {
	r := newRig(t, 0, nil)
	n := r.add()
	must(t, cluster.Create(n.dir, n.config))
	for name, spoil := range map[string]func(*cluster.Config){
		"neither TLS nor plain TCP": func(c *cluster.Config) { c.TLS = nil },
		"both":                      func(c *cluster.Config) { c.PlainTCP = true },
		"the public authorities":    func(c *cluster.Config) { c.TLS.RootCAs = nil },
		"no verification":           func(c *cluster.Config) { c.TLS.InsecureSkipVerify = true },
		"no TLS 1.3":                func(c *cluster.Config) { c.TLS.MaxVersion = tls.VersionTLS12 },
		"only a client's certificate": func(c *cluster.Config) {
			own := c.TLS.Certificates[0]
			c.TLS.Certificates = nil
			c.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil }
		},
		"no host":                    func(c *cluster.Config) { c.Addr = ":7420" },
		"any host":                   func(c *cluster.Config) { c.Addr = "0.0.0.0:7420" },
		"no port":                    func(c *cluster.Config) { c.Peers = []string{"127.0.0.1"} },
		"another host's certificate": func(c *cluster.Config) { c.Addr, c.Listen = "127.0.0.2:7420", c.Addr },
		"async":                      func(c *cluster.Config) { c.Options.Async = true },
		"another node's name":        func(c *cluster.Config) { c.Name = "z" },
	} {
		c := n.config
		c.TLS = c.TLS.Clone()
		spoil(&c)
		if _, err := cluster.Open(t.Context(), n.dir, c); !errors.Is(err, braid.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	dir := t.TempDir()
	_, err := cluster.Open(t.Context(), dir, n.config)
	if entries, _ := os.ReadDir(dir); !errors.Is(err, braid.ErrInvalid) || len(entries) > 0 {
		t.Errorf("an empty directory with no peers gives %v, and has %v", err, entries)
	}
	r.start(n)
	second := n.config
	second.Addr = clustertest.InProcessPorts.FreeAddr(t)
	_, err = cluster.Open(t.Context(), n.dir, second)
	wantError(t, err, braid.ErrLocked)
}

func TestGrowToFiveAndShrink(t *testing.T) {
	r := newRig(t, 5, nil)
	ctx, client := t.Context(), r.client()
	a, b, c, d, e := r.nodes[0], r.nodes[1], r.nodes[2], r.nodes[3], r.nodes[4]
	r.stop(a)
	r.stop(b)
	e.put(t, "q", "with three of five")
	for _, name := range []string{"a", "b"} {
		clustertest.Eventually(t, "noticing who is down", func() error {
			return invert(client.Transfer(ctx, name), braid.ErrConflict)
		})
	}
	wantError(t, client.Remove(ctx, "c"), braid.ErrConflict)
	wantError(t, client.Remove(ctx, "nobody"), braid.ErrNotFound)
	must(t, client.Remove(ctx, "a"))
	r.start(b)
	r.lead(e)
	clustertest.Eventually(t, "removing the leader", func() error { return client.Remove(ctx, "e") })
	r.start(a) // which has not heard of it
	for _, removed := range []*node{a, e} {
		_, err := removed.Queue("t", "q").Info(ctx)
		wantError(t, err, cluster.ErrRemoved)
		r.stop(removed)
	}
	r.stop(b)
	c.put(t, "q", "with two of three")
	d.want(t, "q", "with three of five", "with two of three")
}

// invert fails unless an error is the one that is wanted.
func invert(err, want error) error {
	if errors.Is(err, want) {
		return nil
	}
	return fmt.Errorf("got %v, want %w", fmt.Sprint(err), want)
}

func TestANodeMoves(t *testing.T) {
	r := newRig(t, 3, nil)
	c := r.nodes[2]
	r.stop(c)
	r.mu.Lock()
	c.config.Addr = clustertest.InProcessPorts.FreeAddr(t)
	r.mu.Unlock()
	r.start(c)
	c.put(t, "q", "moved")
	clustertest.Eventually(t, "the new address", func() error {
		if listed := r.status()[2]; listed.Addr != c.config.Addr || listed.Role != cluster.Follower {
			return fmt.Errorf("it is listed as %+v", listed)
		}
		return nil
	})
}

func TestATwinDoesNotOustARunningNode(t *testing.T) {
	r := newRig(t, 3, nil)
	r.lead(r.nodes[0])
	twin := r.add()
	twin.config.Name, twin.config.Peers = "a", r.addrs()
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	_, err := cluster.Open(ctx, twin.dir, twin.config)
	wantError(t, err, context.DeadlineExceeded)
	if listed := r.status()[0]; listed.Addr != r.nodes[0].config.Addr {
		t.Errorf("it is listed as %+v", listed)
	}
}

func TestASpareGivesUpTheLead(t *testing.T) {
	r := newRig(t, 0, nil)
	spare, app := r.add(), r.add()
	spare.config.Spare = true
	must(t, cluster.Create(spare.dir, spare.config))
	r.start(spare)
	r.start(app)
	clustertest.Eventually(t, "the handover", func() error {
		if members := r.status(); members[1].Role != cluster.Leader {
			return fmt.Errorf("the members are %+v", members)
		}
		return nil
	})
	wantError(t, r.client().Transfer(t.Context(), spare.config.Name), braid.ErrConflict)
}

func TestSparesPassTheLeadAmongThemselves(t *testing.T) {
	r := newRig(t, 2, func(c *replica.Config) { c.Spare = true })
	for _, n := range []*node{r.nodes[1], r.nodes[0]} {
		r.lead(n)
		n.put(t, "q", n.config.Name)
	}
	r.nodes[1].want(t, "q", "b", "a")
}

func TestATwinWithTheSameAddressDoesNotOustIt(t *testing.T) {
	r := newRig(t, 3, nil)
	r.lead(r.nodes[0])
	b := r.nodes[1]
	b.put(t, "q", "before")
	twin := b.config
	twin.Listen, twin.Peers = clustertest.InProcessPorts.FreeAddr(t), r.addrs()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := cluster.Open(ctx, t.TempDir(), twin)
	wantError(t, err, context.DeadlineExceeded)
	b.put(t, "q", "after")
}

func TestACopyOfADirectoryDoesNotCutOffTheOriginal(t *testing.T) {
	r := newRig(t, 3, nil)
	b := r.nodes[1]
	r.stop(b)
	twin := r.add()
	twin.config.Name, twin.config.Timeout = b.config.Name, time.Second
	must(t, os.CopyFS(twin.dir, os.DirFS(b.dir)))
	r.start(b)
	r.lead(r.nodes[0])
	b.put(t, "q", "before")
	r.start(twin)
	_, err := twin.Queue("t", "q").Info(t.Context())
	wantError(t, err, cluster.ErrUnavailable)
	r.stop(twin)
	b.put(t, "q", "after")
	r.lead(b)
}

func TestAFollowerOnARemovedNodeIsTold(t *testing.T) {
	r := newRig(t, 3, nil)
	c := r.nodes[2]
	r.lead(r.nodes[0])
	c.put(t, "q", "first")
	for _, err := range c.Queue("t", "q").Follow(cluster.Local(t.Context()), braid.Start) {
		if err != nil {
			wantError(t, err, cluster.ErrRemoved)
			return
		}
		clustertest.Eventually(t, "the removal", func() error { return r.client().Remove(t.Context(), "c") })
	}
	t.Error("the follower has ended without an error")
}
