package main

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/braidlog/braid"
)

func freeAddrs(t *testing.T, n int) (addrs []string) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer func() { check(t, l.Close()) }() // not before the others have theirs
		addrs = append(addrs, l.Addr().String())
	}
	return addrs
}

// launchNodes is launch with a fixture that passes requests on to each node.
func launchNodes(t *testing.T, cfg config) (nodes []*fixture, urls []string, stop func() error) {
	urls, stop = launch(t, cfg)
	for _, text := range urls {
		target, err := url.Parse(text)
		check(t, err)
		nodes = append(nodes, &fixture{t: t, dir: cfg.dir, handler: httputil.NewSingleHostReverseProxy(target)})
	}
	return nodes, urls, stop
}

func TestThreeNodesAreOneChat(t *testing.T) {
	cfg := config{addr: "127.0.0.1:0", dir: t.TempDir(), peers: freeAddrs(t, 3)}
	nodes, urls, stop := launchNodes(t, cfg)
	if err := run(t.Context(), cfg, io.Discard); !errors.Is(err, braid.ErrLocked) {
		t.Errorf("a second server on the directories: got %v, want ErrLocked", err)
	}

	bob := followAt(t, urls[1], "bob", nodes[2].token("bob"))
	nodes[0].say("alice/#general", "hello")
	equal(t, "live on another node", bob.until(braid.ChangeMessage).Message.Text, "hello")
	nodes[1].say("bob/#general", "hi")
	nodes[2].say("bob/#general", "hi") // a repeat
	equal(t, "history on the third", nodes[2].texts("carol/#general"), "hello hi")
	equal(t, "search on the third", nodes[2].search("alice", "hi"), "#general hi")

	raceEditsWithADeletion(t, nodes)
	equal(t, "history after the race", nodes[1].texts("carol/#general"), "hello hi")
	// An edit that was refused after the erasure is in the Raft logs until the next.
	nodes[0].call(http.StatusNoContent, "DELETE", "alice/#general/messages/doomed", nil)
	check(t, stop())
	equal(t, "an edit on any disk", nodes[0].onDisk("racing-secret"), false)

	// The first node must not found a second cluster when it has lost its directory.
	check(t, os.RemoveAll(filepath.Join(cfg.dir, nodeName(0))))
	nodes, _, stop = launchNodes(t, cfg)
	nodes[0].say("alice/#general", "again")
	for _, node := range nodes {
		equal(t, "history after a restart", node.texts("carol/#general"), "hello hi again")
	}
	check(t, stop())
}

func raceEditsWithADeletion(t *testing.T, nodes []*fixture) {
	const path = "alice/#general/messages/doomed"
	nodes[0].say("alice/#general", "doomed")
	var editors sync.WaitGroup
	defer editors.Wait()
	for _, node := range append(nodes[1:], nodes[1:]...) {
		editors.Go(func() {
			status := http.StatusNoContent
			for i := 0; i < 50 && status == http.StatusNoContent; i++ {
				status = node.serve(request("PUT", "/api/"+path, `{"text": "racing-secret"}`)).Code
			}
			if status != http.StatusNoContent && status != http.StatusNotFound {
				t.Errorf("an edit got the status %d", status)
			}
		})
	}
	nodes[0].call(http.StatusNoContent, "PUT", path, editRequest{"racing-secret"})
	nodes[0].call(http.StatusNoContent, "DELETE", path, nil)
}

func TestFurtherNodesTakeTheNextPorts(t *testing.T) {
	equal(t, "a port", nthAddr("[::1]:8080", 2), "[::1]:8082")
	equal(t, "any port", nthAddr("127.0.0.1:0", 2), "127.0.0.1:0")
}
