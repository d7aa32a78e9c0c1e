package main

import (
	"embed"
	"slices"
	"strings"
)

// The scripts that come with package cli pass the command line to eval, and names to compgen -W,
// either of which would run a queue called $(reboot). These treat both as text.
//
//go:embed completion
var completionScripts embed.FS

var shells = []string{"bash", "zsh", "fish"}

var completionCommand = &command{
	name:     "completion",
	summary:  "Print the script that completes commands, flags and names in a shell",
	synopsis: "bash | zsh | fish",
	details: `The script completes commands, flags and paths, and the names of topics, queues and groups. It
reads those from the store that --dir, earlier on the line, or BRAID_DIR names, opened read-only.`,
	examples: []string{`eval "$(store completion bash)"`, `source <(store completion zsh)`, `store completion fish | source`},
	maxArgs:  1,
	run:      runCompletion,
}

func runCompletion(c *call) error {
	if len(c.args) == 0 || !slices.Contains(shells, c.args[0]) {
		return c.usagef("name one of the shells %s", strings.Join(shells, ", "))
	}
	script, err := completionScripts.ReadFile("completion/store." + c.args[0])
	if err != nil {
		return err
	}
	_, err = c.out.Write(script)
	return err
}
