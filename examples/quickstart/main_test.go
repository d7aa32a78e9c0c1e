package main

import (
	"os"
	"path/filepath"
	"testing"
)

const want = `The newest page:
  #3 12:03 One o'clock?
  #4 12:04 See you there.
The page before it:
  #1 12:01 Yes, where?
  #2 12:02 The noodle place.
The first at or after 12:01:30:
  #2 12:02 The noodle place.
With the key m-0:
  #0 12:00 Lunch?
`

func TestOutput(t *testing.T) {
	output := must(os.Create(filepath.Join(t.TempDir(), "output")))
	stdout := os.Stdout
	os.Stdout = output
	main()
	os.Stdout = stdout
	check(output.Close())

	if got := string(must(os.ReadFile(output.Name()))); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
