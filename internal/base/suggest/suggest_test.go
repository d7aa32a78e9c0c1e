package suggest

import (
	"slices"
	"testing"
)

func TestNearest(t *testing.T) {
	choices := []string{"append", "read", "rebuild", "queues", "get"}
	for word, want := range map[string]string{
		"raed": "read", "APPEND": "append", "queue": "queues", "reb": "rebuild", "got": "get",
		"": "", "x": "", "delete": "",
	} {
		if got, found := nearest(word, slices.Values(choices)); got != want || found != (want != "") {
			t.Errorf("nearest(%q) = %q, %v; want %q", word, got, found, want)
		}
	}
}
