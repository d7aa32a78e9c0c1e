package main

import (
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
	if err = closeStore(s, err); err != nil {
		t.Fatal(err)
	}

	out := storeOutput(t, nil, "stats", "--dir", dir)
	if strings.Count(out, "\n") > 70 || strings.Count(out, "\nt99") != 2*usualTopics || !strings.Contains(out, "\n(9,980 others)  9980 ") {
		t.Errorf("want the 20 largest topics in the chart and the table, and the sum of the others:\n%s", out)
	}
	if n := strings.Count(storeOutput(t, nil, "stats", "--dir", dir, "--all"), "\nt"); n != 20_000 {
		t.Errorf("--all has %d lines for topics, want two for each", n)
	}
}

func TestShortenCountsColumns(t *testing.T) {
	for name, want := range map[string]string{
		"exactly-10":    "exactly-10",
		"tenant.000042": "tena~00042",
		"приветствие":   "прив~ствие",
		"注文の多い料理店":      "注文~理店",
		"a\u202eb":      `a\u202eb`,
	} {
		if got := shorten(name, 10); got != want {
			t.Errorf("shorten(%q) = %q, want %q", name, got, want)
		}
	}
}
