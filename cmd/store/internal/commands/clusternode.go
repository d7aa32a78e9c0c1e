package commands

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/admin"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/internal/cluster/replica"
	"github.com/braidlog/braid/internal/cluster/transport"
)

var clusterCreateCommand = &cmdline.Command{
	Name:     "create",
	Summary:  "Make a new or existing store the first node of a cluster",
	Synopsis: "--name NAME [--addr HOST:PORT]",
	Details: `Makes the store in --dir, with all that it holds, the only member of a new cluster. A directory that is
missing or empty gets a new store. It needs the writer's lock, and starts nothing.

Run it once, for one node. The others start with empty directories, and join that one.`,
	JSON:     `{"dir","name","addr"}`,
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
	Details: `Runs the node in --dir until Ctrl-C or SIGTERM, and then hands over the lead if it has it. It logs
to standard error, as JSON with --json. The exit status is 4 if the node is removed or can no longer
write.

With an empty directory it joins the cluster at --peers, in place of any member of its name, and
tries until it is interrupted. Give the same flags at each start. Another --addr moves the member;
move one member at a time.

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
		status = exit.Failed
		hint = "The node had not finished joining. Run the command again."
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
