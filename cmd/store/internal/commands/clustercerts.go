package commands

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/cluster/certs"
)

var clusterCertsCommand = &cmdline.Command{
	Name:     "certs",
	Summary:  "Make the certificates with which nodes authenticate each other",
	Synopsis: "--certs CERTS NAME[=HOST,...] ...",
	Details: `Makes NAME.crt and NAME.key in the directory CERTS for each node. If the directory has no authority
to sign them, it first makes ca.crt and ca.key. A HOST is the name or IP address in the node's
--addr. Without a HOST, the certificate is for 127.0.0.1, ::1 and localhost. If a file of any NAME
exists, it makes nothing.

Keys are ECDSA P-256. Certificates last ten years and cannot be revoked, and any certificate of the
authority may do anything in the cluster. A node needs ca.crt and its own two files. Keep ca.key
elsewhere: only this command needs it.`,
	JSON: `{"name","hosts","certificate","key"} for each pair of files.`,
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
			row.Certificate = directory.CertificateFile(row.Name)
			row.Key = directory.KeyFile(row.Name)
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
