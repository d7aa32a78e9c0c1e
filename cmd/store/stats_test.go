package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/braidlog/braid"
)

func TestStatsOfTenThousandTopicsFitAScreenOrTwo(t *testing.T) {
	dir := t.TempDir()
	s, err := braid.Open(dir, braid.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var b braid.Batch
	for i := range 10_000 {
		_ = b.Append(fmt.Sprintf("t%04d", i), "0", braid.Message{Body: make([]byte, 1+i/9_980*100)}) // Write reports it
	}
	_, err = s.Write(t.Context(), &b)
	if err := errors.Join(err, s.Close()); err != nil {
		t.Fatal(err)
	}

	out := storeOutput(t, nil, "stats", "--dir", dir)
	if strings.Count(out, "\n") > 50 || strings.Count(out, "\nt99") != 20 || !strings.Contains(out, "\n(9,980 others)  9980 ") {
		t.Errorf("want the 20 largest topics in the table, and the sum of the others:\n%s", out)
	}
	if n := strings.Count(storeOutput(t, nil, "stats", "--dir", dir, "--all"), "\nt"); n != 10_000 {
		t.Errorf("--all has %d lines for topics, want one for each", n)
	}
}
