package commands

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/admin"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/cluster/certs"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/cluster/transport"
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

var clusterCertsCommand = &cmdline.Command{
	Name:     "certs",
	Summary:  "Make the certificates with which nodes authenticate each other",
	Synopsis: "--certs CERTS NAME[=HOST,...] ...",
	Details: `Makes NAME.crt and NAME.key in the directory CERTS for each node, and first the authority that signs
them, ca.crt and ca.key, if the directory has none. A HOST is the name or IP address in the node's
--addr; without any, the certificate is for loopback. It never overwrites a file.

A node needs ca.crt and its own two files. Keep ca.key elsewhere: it is only needed here.`,
	Examples: []string{
		`store cluster certs --certs certs a b c`,
		`store cluster certs --certs certs a=10.0.0.1 b=10.0.0.2 c=10.0.0.3,c.example.com`,
	},
	Flags:   []cmdline.Flag{certsFlag},
	MaxArgs: math.MaxInt,
	Run:     action(runClusterCerts),
}

var loopbackHosts = []string{"127.0.0.1", "::1", "localhost"}

// A pairRow is a certificate and its key. The authority's has no hosts.
type pairRow struct {
	Name        string   `json:"name"`
	Hosts       []string `json:"hosts,omitempty"`
	Certificate string   `json:"certificate"`
	Key         string   `json:"key"`
}

var pairLayout = output.Layout[pairRow]{
	Header: []string{"NAME", "HOSTS", "CERTIFICATE", "KEY"},
	Cells:  func(r pairRow) []string { return []string{r.Name, output.ListCell(r.Hosts), r.Certificate, r.Key} },
}

func runClusterCerts(c *call) error {
	directory := c.certsDirectory()
	if directory == "" {
		return c.Usagef("no directory is named for the certificates; give --certs CERTS, or set BRAID_CERTS")
	}
	if err := c.checkDirectory(string(directory)); err != nil {
		return err
	}
	nodes, err := wantedPairs(c, directory)
	if err != nil {
		return err
	}
	authority, isNew, err := authorityOf(directory)
	if err != nil {
		return err
	}
	return output.Printing(c.Console, pairLayout, func(p *output.Printer[pairRow]) error {
		save := func(row pairRow, pair certs.Pair) error {
			if err := directory.Save(row.Name, pair); err != nil {
				return err
			}
			row.Certificate, row.Key = directory.CertificateFile(row.Name), directory.KeyFile(row.Name)
			return p.Emit(row)
		}
		if isNew {
			if err := save(pairRow{Name: certs.AuthorityName}, authority); err != nil {
				return err
			}
		}
		for _, node := range nodes {
			pair, err := authority.Issue(node.Name, node.Hosts...)
			if err != nil {
				return exit.Error(exit.Usage, fmt.Errorf("the authority in %s cannot sign: %w", directory, err),
					authorityHint)
			}
			if err := save(node, pair); err != nil {
				return err
			}
		}
		return nil
	})
}

// wantedPairs checks all arguments before anything is made.
func wantedPairs(c *call, directory certs.Directory) (nodes []pairRow, _ error) {
	if len(c.Args) == 0 {
		return nil, c.Usagef("NAME is missing; give the name of each node")
	}
	for _, arg := range c.Args {
		name, hosts, hasHosts := strings.Cut(arg, "=")
		node := pairRow{Name: name, Hosts: loopbackHosts}
		if hasHosts {
			node.Hosts = splitList(hosts)
		}
		if err := certs.CheckName(name); err != nil {
			return nil, c.Usagef("%s", exit.Describe(err))
		}
		for _, host := range node.Hosts {
			if err := certs.CheckHost(host); err != nil {
				return nil, c.Usagef("%s", exit.Describe(err))
			}
		}
		switch {
		case slices.ContainsFunc(nodes, func(other pairRow) bool { return strings.EqualFold(other.Name, name) }):
			return nil, c.Usagef("the name %q is given twice; keep one", name)
		case directory.Has(name):
			return nil, exit.Error(exit.Usage, fmt.Errorf("%s has a certificate or a key for %q already", directory, name),
				"Nothing was made. To replace a node's two files, remove them first.")
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

const authorityHint = "Run this where the cluster's ca.crt and ca.key are. For another cluster, give a new directory."

// authorityOf returns a directory's authority, or a new one if the directory has nothing that another has signed.
func authorityOf(directory certs.Directory) (authority certs.Pair, isNew bool, err error) {
	if signed, _ := directory.Nodes(); len(signed) == 0 && !directory.Has(certs.AuthorityName) { // Save reports a bad directory
		authority, err = certs.NewAuthority()
		return authority, true, err
	}
	if authority, err = directory.Load(certs.AuthorityName); errors.Is(err, fs.ErrNotExist) {
		err = exit.Error(exit.Usage, fmt.Errorf("the authority that has signed what is in %s: %w", directory, err),
			authorityHint)
	}
	return authority, false, err
}

var clusterCreateCommand = &cmdline.Command{
	Name:     "create",
	Summary:  "Make a new or existing store the first node of a cluster",
	Synopsis: "--name NAME [--addr HOST:PORT]",
	Details: `Makes the store in --dir, with all that it holds, the only member of a new cluster. A directory that is
missing or empty gets a new store. It needs the writer's lock, and starts nothing.

Run it once, for one node. The others start with empty directories, and join that one.`,
	Examples: []string{`store cluster create --dir data --name a --addr 10.0.0.1:7420`},
	Flags:    []cmdline.Flag{nameFlag, addrFlag},
	Run:      action(runClusterCreate),
}

type createdNode struct {
	Dir  string `json:"dir"`
	Name string `json:"name"`
	Addr string `json:"addr"`
}

func runClusterCreate(c *call) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	if err := c.Require(nameFlag); err != nil {
		return err
	}
	node := createdNode{dir, nameFlag.Of(c), addrFlag.Or(c, replica.DefaultAddr)}
	config := cluster.Config{Name: node.Name, Addr: node.Addr, Options: braid.Options{Logger: c.Logger()}}
	switch err := cluster.Create(dir, config); {
	case errors.Is(err, braid.ErrConflict):
		return exit.Error(exit.Failed, err,
			`Start it with "store cluster run". To found another cluster with its data, first remove the directory raft in it.`)
	case err != nil:
		return err
	case c.JSON:
		return c.JSONLines().Encode(node)
	}
	if err := c.Sayf("The store in %s is now node %s of a new cluster, at %s.", dir, node.Name, node.Addr); err != nil {
		return err
	}
	return c.Sayf(`Start it with the application or "store cluster run", and then the others with --peers %s.`,
		node.Addr)
}

// healthInterval is how often a running node is asked whether it has stopped for good.
const healthInterval = 250 * time.Millisecond

var (
	listenFlag  = cmdline.Value("listen", "listen at `HOST:PORT`, if that is not --addr", parseListen)
	noSpareFlag = cmdline.Switch("no-spare", "keep the lead like any other node, where no application needs it")
	adminFlag   = cmdline.Switch("admin",
		"let config, delete and the like change the cluster through a socket in --dir")
	electionFlag = cmdline.Value("election-timeout", "stand for election after a silence of `D`; without it, 1s",
		time.ParseDuration)
)

var clusterRunCommand = &cmdline.Command{
	Name:     "run",
	Summary:  "Run a node until it is interrupted",
	Synopsis: "--name NAME [--addr HOST:PORT] [--peers HOST:PORT,...] (--certs CERTS | --plain-tcp)",
	Details: `Runs the node in --dir until Ctrl-C or SIGTERM, and logs to standard error. With an empty directory it
joins the cluster at --peers, in place of any member of its name. Give the same flags at each start.

The node stores and votes, but runs no application. So it is a spare: it leads only while no other
kind of node can, since an application's consumer groups run on the leader.`,
	Examples: []string{
		`store cluster run --dir data --name a --addr 10.0.0.1:7420 --certs certs`,
		`store cluster run --dir data --name b --addr 10.0.0.2:7420 --certs certs --peers 10.0.0.1:7420`,
	},
	Flags: []cmdline.Flag{
		nameFlag, addrFlag, listenFlag, peersFlag.Described("members to join, as `HOST:PORT,...`; without it, BRAID_PEERS"),
		certsFlag, plainFlag, noSpareFlag, adminFlag, electionFlag,
	},
	Run: action(runClusterRun),
}

func parseListen(text string) (string, error) {
	_, _, err := net.SplitHostPort(text)
	return text, err
}

func runClusterRun(c *call) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	config, err := nodeConfig(c)
	if err != nil {
		return err
	}
	log := config.Options.Logger.With("node", config.Name)
	log.Info("the node is starting", "dir", dir, "addr", config.Addr, "spare", config.Spare)
	if config.PlainTCP {
		log.Warn("there is no TLS, so whoever can connect can read and change the store")
	}
	s, err := cluster.Open(c.Ctx, dir, config)
	if err != nil {
		return startFailure(c, dir, err)
	}
	if err := closeStore(s, serveNode(c, s, log)); err != nil {
		return err
	}
	log.Info("the node has stopped")
	return nil
}

func nodeConfig(c *call) (config cluster.Config, err error) {
	if err := c.Require(nameFlag); err != nil {
		return config, err
	}
	var handler slog.Handler = slog.NewTextHandler(c.Stderr, nil)
	if c.JSON {
		handler = slog.NewJSONHandler(c.Stderr, nil)
	}
	config = cluster.Config{
		Name: nameFlag.Of(c), Addr: addrFlag.Or(c, replica.DefaultAddr), Listen: listenFlag.Of(c),
		PlainTCP: plainFlag.On(c), Spare: !noSpareFlag.On(c), ElectionTimeout: electionFlag.Of(c),
		Options: braid.Options{Logger: slog.New(handler)},
	}
	if config.Peers, err = c.peers(); err != nil {
		return config, err
	}
	if config.TLS, err = c.tlsOf(config.Name); err != nil {
		return config, err
	}
	// Open would refuse it too, but its error could not be distinguished from the others, for a hint.
	if err := (transport.Security{TLS: config.TLS}).CheckAddr(config.Addr); err != nil {
		host, _, _ := net.SplitHostPort(config.Addr) // parseAddr has checked it
		return config, exit.Error(exit.Usage, err,
			fmt.Sprintf(`Remove its two files, and run "store cluster certs %s=%s".`, config.Name, host))
	}
	return config, nil
}

// serveNode returns once the command is interrupted, or with the reason why the node can do no more.
func serveNode(c *call, s *braid.Store, log *slog.Logger) (err error) {
	if adminFlag.On(c) {
		socket, listenErr := admin.Listen(s)
		if listenErr != nil {
			return listenErr
		}
		defer func() { err = errors.Join(err, socket.Close()) }()
	}
	log.Info("the node is running")
	ticker := time.NewTicker(healthInterval)
	defer ticker.Stop()
	for {
		select {
		case <-c.Ctx.Done():
			return nil
		case <-ticker.C:
		}
		// The node logs any other trouble itself, and tries again.
		stats, _ := s.Stats(context.WithoutCancel(c.Ctx))
		if errors.Is(stats.Health, cluster.ErrRemoved) || errors.Is(stats.Health, braid.ErrWriteFailed) {
			return stats.Health
		}
	}
}

// startFailure gives the hints that differ from those of the commands that open a plain store.
func startFailure(c *call, dir string, err error) error {
	status, hint := exit.Classify(err)
	netErr, isNet := errors.AsType[*net.OpError](err)
	switch {
	case c.Ctx.Err() != nil:
		status, hint = exit.Failed, "The node had not finished joining. Run the command again."
	case isNet && netErr.Op == "listen":
		hint = "--addr, or else --listen, must be a free port at an address of this machine."
	case errors.Is(err, braid.ErrLocked):
		hint = "Stop the process that has the directory, or give this node a directory of its own."
	case errors.Is(err, braid.ErrNotStore):
		hint = "--dir must be a node's directory, or a new or empty one."
	case status == exit.Damaged:
		hint = replaceNodeHint
	case status == exit.Usage && !isNode(dir):
		hint = `A cluster's first node needs "store cluster create". Each other one needs --peers.`
	}
	return exit.Error(status, err, hint)
}

var clusterStatusCommand = &cmdline.Command{
	Name:     "status",
	Summary:  "Show each member's role, and how far it has come",
	Synopsis: "[--peers HOST:PORT,...] (--certs CERTS | --plain-tcp)",
	Details: `Asks --peers who the members are, and then each member how it is. One peer that is up is enough. The
exit status is 4 unless there is a leader and a majority of the voters answers.`,
	Examples: []string{`store cluster status --certs certs --peers 10.0.0.1:7420,10.0.0.2:7420`},
	Flags:    clientFlags,
	Run:      action(runClusterStatus),
}

// A memberRow has no numbers if its member is unreachable.
type memberRow struct {
	Name     string       `json:"name"`
	Addr     string       `json:"addr"`
	Role     cluster.Role `json:"role"`
	Spare    bool         `json:"spare"`
	Term     *int64       `json:"term"`
	Applied  *int64       `json:"applied"`
	Position *int64       `json:"position"`
	Trouble  string       `json:"trouble,omitempty"`
}

var memberLayout = output.Layout[memberRow]{
	Header: []string{"NAME", "ADDRESS", "ROLE", "SPARE", "TERM", "APPLIED", "POSITION", "TROUBLE"},
	Cells: func(r memberRow) []string {
		spare := "no"
		if r.Spare {
			spare = "yes"
		}
		return []string{
			r.Name, r.Addr, string(r.Role), spare,
			output.OptionalCell(r.Term), output.OptionalCell(r.Applied), output.OptionalCell(r.Position), cmp.Or(
				r.Trouble, output.AbsentCell),
		}
	},
}

func runClusterStatus(c *call) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	members, err := client.Status(c.Ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(members, func(a, b cluster.Member) int { return cmp.Compare(a.Name, b.Name) })
	rows := make([]memberRow, len(members))
	for i, m := range members {
		rows[i] = memberRow{
			Name: m.Name, Addr: m.Addr, Role: m.Role, Spare: m.Spare,
			Trouble: strings.ReplaceAll(m.Trouble, "\n", "; "),
		}
		if m.Role != cluster.Unreachable {
			rows[i].Term = new(int64(m.Term))
			rows[i].Applied = new(int64(m.Applied))
			rows[i].Position = new(int64(m.Position))
		}
	}
	printErr := output.PrintAll(c.Console, memberLayout, rows...)
	if err := checkAvailable(members); err != nil {
		return err
	}
	return printErr
}

// checkAvailable says why members could not take a write. A leader does not count once another
// member knows of a later term.
func checkAvailable(members []cluster.Member) error {
	var voters, up int
	var term, ledTerm cluster.Term
	for _, m := range members {
		if m.Voter {
			voters++
		}
		if m.Role == cluster.Leader || m.Role == cluster.Follower {
			up++
		}
		term = max(term, m.Term)
		if m.Role == cluster.Leader {
			ledTerm = max(ledTerm, m.Term)
		}
	}
	switch {
	case 2*up <= voters:
		return exit.Error(exit.Failed, fmt.Errorf("the cluster has no majority: %d of %d voters answered", up, voters),
			"Start the members that are unreachable, or repair the network.")
	case ledTerm == 0 || ledTerm < term:
		return exit.Error(exit.Failed, errors.New("the cluster has no leader"),
			"An election takes a few seconds. If this lasts, see whether the nodes can reach each other.")
	}
	return nil
}

const memberSynopsis = "[--peers HOST:PORT,...] (--certs CERTS | --plain-tcp) NAME"

var clusterTransferCommand = &cmdline.Command{
	Name:     "transfer",
	Summary:  "Make a member the leader",
	Synopsis: memberSynopsis,
	Details: `Returns once the member NAME is the leader. Writes wait meanwhile, and none is lost. It is refused
if that member is down, still catching up, or a spare while the leader is not. It tries for 15 seconds.`,
	Examples: []string{`store cluster transfer --certs certs --peers 10.0.0.1:7420 b`},
	Flags:    clientFlags,
	MaxArgs:  1,
	Run: action(memberChange{
		apply: cluster.Client.Transfer, outcome: "leader", report: "Node %s is the leader.",
		conflictHint: `See "store cluster status". A node of "store cluster run" is a spare unless it has --no-spare.`,
	}.run),
}

var clusterRemoveCommand = &cmdline.Command{
	Name:     "remove",
	Summary:  "Take a member out of the cluster for good",
	Synopsis: memberSynopsis,
	Details: `Removes the member NAME, whether or not it is up. Its directory stays as it is. It is refused if the
voters that are up would no longer be a majority. It tries for 15 seconds.

To replace a node, do not remove it: start one of the same name with an empty directory.`,
	Examples: []string{`store cluster remove --certs certs --peers 10.0.0.1:7420 c`},
	Flags:    clientFlags,
	MaxArgs:  1,
	Run: action(memberChange{
		apply: cluster.Client.Remove, outcome: "removed", report: "Removed node %s. Its directory is as it was.",
		conflictHint: `See "store cluster status". First start or remove the members that are down. The last member cannot be removed.`,
	}.run),
}

// A memberChange is something that the leader does to one member.
type memberChange struct {
	apply           func(cluster.Client, context.Context, string) error
	outcome, report string // with --json, and without
	conflictHint    string
}

func (m memberChange) run(c *call) error {
	if len(c.Args) == 0 {
		return c.Usagef(`NAME is missing; "store cluster status" lists the members`)
	}
	name := c.Args[0]
	client, err := c.client()
	if err != nil {
		return err
	}
	switch err := m.apply(client, c.Ctx, name); {
	case errors.Is(err, braid.ErrConflict):
		return exit.Error(exit.Failed, err, m.conflictHint)
	case errors.Is(err, context.DeadlineExceeded), err != nil && c.Ctx.Err() != nil:
		_, hint := exit.Classify(err)
		return exit.Error(exit.Failed, fmt.Errorf("no leader has confirmed the change: %w", err),
			strings.TrimSpace("It may yet take effect. "+hint))
	case err != nil:
		return err
	case c.JSON:
		return c.JSONLines().Encode(map[string]string{"name": name, "outcome": m.outcome})
	}
	return c.Sayf(m.report, name)
}
