package commands

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/internal/cluster/certs"
	"github.com/braidlog/braid/internal/cluster/replica"
)

var clusterCommand = &cmdline.Command{
	Name:     "cluster",
	Summary:  "Set up, run and manage the nodes of a replicated store",
	Synopsis: "certs | create | run | status | transfer | remove",
	Details: `Three or five nodes, each with its own directory, act as one store. A node is a copy of an application
that calls cluster.Open, or "store cluster run". Nodes and these commands authenticate each other
with the certificates in --certs. docs/cluster.md has the guarantees.`,
	Examples: []string{
		`store cluster certs --certs certs a b c`,
		`store cluster create --dir a --name a --addr 127.0.0.1:7421`,
		`store cluster run --dir a --name a --addr 127.0.0.1:7421 --certs certs`,
		`store cluster run --dir b --name b --addr 127.0.0.1:7422 --certs certs --peers 127.0.0.1:7421`,
		`store cluster status --certs certs --peers 127.0.0.1:7421`,
	},
	Subcommands: []*cmdline.Command{
		clusterCertsCommand, clusterCreateCommand, clusterRunCommand,
		clusterStatusCommand, clusterTransferCommand, clusterRemoveCommand,
	},
	Run: action(func(c *call) error {
		return c.Usagef("cluster needs one of its commands: certs, create, run, status, transfer, remove")
	}),
}

// The flags that the subcommands share.
var (
	nameFlag = cmdline.Value("name", "the node's `NAME`, which it keeps while it is a member", parseName("node"))
	addrFlag = cmdline.Value("addr",
		"the `HOST:PORT` at which the others reach the node; without it, "+replica.DefaultAddr, parseAddr)
	peersFlag = cmdline.Value("peers",
		"members to ask, as `HOST:PORT,...`; without it, BRAID_PEERS, or else "+replica.DefaultAddr, parseAddrs)
	certsFlag = cmdline.Value("certs", "the directory `CERTS` of the certificates; without it, BRAID_CERTS",
		cmdline.ParsePath)
	plainFlag = cmdline.Switch("plain-tcp", "go without TLS, so that whoever can connect to a node can do anything")

	clientFlags = []cmdline.Flag{peersFlag, certsFlag, plainFlag}
)

func parseAddr(text string) (string, error) { return text, replica.CheckAddrs(text) }

func parseAddrs(text string) ([]string, error) {
	addrs := splitList(text)
	return addrs, replica.CheckAddrs(addrs...)
}

func splitList(text string) []string {
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// peers returns the addresses of members, if any are given.
func (c *call) peers() ([]string, error) {
	text := os.Getenv("BRAID_PEERS")
	if c.Has(peersFlag) || text == "" {
		return peersFlag.Of(c), nil
	}
	addrs, err := parseAddrs(text)
	if err != nil {
		return nil, c.Usagef("BRAID_PEERS: %s", exit.Describe(err))
	}
	return addrs, nil
}

func (c *call) certsDirectory() certs.Directory {
	return certs.Directory(certsFlag.Or(c, os.Getenv("BRAID_CERTS")))
}

// tlsOf returns what a node connects with, or nil for plain TCP. Without a name it takes any node's
// certificate, since each is good for everything.
func (c *call) tlsOf(name string) (*tls.Config, error) {
	if err := c.Exclude(plainFlag, "goes without TLS", certsFlag); err != nil {
		return nil, err
	}
	if plainFlag.On(c) {
		return nil, nil
	}
	directory := c.certsDirectory()
	if directory == "" {
		return nil, c.Usagef(`no certificates are named; give --certs with the directory that "store cluster certs" has filled, or set BRAID_CERTS, or go without TLS by --plain-tcp`)
	}
	const hint = `--certs needs ca.crt, and a node's NAME.crt and NAME.key. "store cluster certs" makes them.`
	if name == "" {
		names, err := directory.Nodes()
		if errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		if len(names) == 0 {
			return nil, exit.Error(exit.Usage, errors.Join(fmt.Errorf("%s holds no node's key", directory), err), hint)
		}
		name = names[0]
	}
	config, err := cluster.LoadTLS(directory.CertificateFile(certs.AuthorityName), directory.CertificateFile(name),
		directory.KeyFile(name))
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, exit.Error(exit.Usage, err, hint)
	}
	return config, err
}

// client returns what manages the cluster at --peers.
func (c *call) client() (client cluster.Client, err error) {
	if client.Peers, err = c.peers(); err != nil {
		return client, err
	}
	if c.Has(cmdline.DirFlag) && client.Peers == nil { // the default address may be another cluster's
		return client, c.Usagef("this command asks running nodes, and --dir does not say where they are; give --peers HOST:PORT")
	}
	client.PlainTCP = plainFlag.On(c)
	client.TLS, err = c.tlsOf("")
	return client, err
}
