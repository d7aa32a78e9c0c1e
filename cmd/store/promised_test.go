package main

import (
	"fmt"
	"testing"

	"github.com/braidlog/braid/internal/testkit/golden"
)

func TestTheCommandsAndFlagsAreThePromisedOnes(t *testing.T) {
	golden.Check(t, "testdata/flags.txt", usesOf("store", commands))
}

func usesOf(parent string, commands []*command) (lines []string) {
	for _, cmd := range commands {
		path := parent + " " + cmd.name
		lines = append(append(lines, path), usesOf(path, cmd.subcommands)...)
		for _, f := range cmd.allFlags() {
			line := fmt.Sprint(path, " --", f.name())
			if f.takesValue() {
				line += " VALUE"
			}
			lines = append(lines, line)
		}
	}
	return lines
}
