package main

import (
	"net"
	"os"
	"regexp"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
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
