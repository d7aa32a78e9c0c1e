package main

import (
	"fmt"
	"testing"

	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/commands"
	"github.com/braidlog/braid/internal/testkit/golden"
)

func TestTheCommandsAndFlagsAreThePromisedOnes(t *testing.T) {
	golden.Check(t, "testdata/flags.txt", usesOf("store", commands.All))
}

func usesOf(parent string, commands []*cmdline.Command) (lines []string) {
	for _, cmd := range commands {
		path := parent + " " + cmd.Name
		lines = append(append(lines, path), usesOf(path, cmd.Subcommands)...)
		for _, f := range cmd.AllFlags() {
			line := fmt.Sprint(path, " --", f.Name())
			if f.TakesValue() {
				line += " VALUE"
			}
			lines = append(lines, line)
		}
	}
	return lines
}
