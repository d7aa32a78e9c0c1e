package main

import (
	"strings"
	"testing"
)

func TestConfigRemovesNoMessageAndTheNextWriteDoes(t *testing.T) {
	dir := t.TempDir()
	store := func(stdin, args string) (stdout, stderr string) {
		stdout, stderr, status := runStore(t, strings.NewReader(stdin), append(strings.Fields(args), "--dir", dir)...)
		if status != 0 {
			t.Fatalf("store %s: %s", args, stderr)
		}
		return stdout, stderr
	}
	isKept := func() bool {
		stdout, _ := store("", "read --topic t --queue q")
		return strings.Contains(stdout, "precious")
	}
	store(`{"body":"precious"}`, "append --topic t --queue q")
	store("", "config log.cleaner.backoff.ms=0")
	for range 2 {
		_, stderr := store("", "config --topic t retention.ms=0")
		if !isKept() || !strings.Contains(stderr, `topic "t" has 1 message past its retention`) {
			t.Fatalf("the message is kept: %v; the command says %q", isKept(), stderr)
		}
	}
	store(`{"body":"x"}`, "append --topic other --queue q")
	if isKept() {
		t.Error("a write has left the message")
	}
}
