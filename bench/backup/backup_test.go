package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/testkit/buckettest"
)

func TestARowOfAppendsRuns(t *testing.T) {
	buckettest.Serve(t).Use(t)
	c := config{
		bucket: buckettest.BucketName, dir: t.TempDir(), runs: 1, duration: 20 * time.Millisecond,
		only: regexp.MustCompile("^durable, 1 "),
	}
	var out strings.Builder
	if err := run(t.Context(), c, &out); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "durable, 1 writer") {
		t.Errorf("it prints:\n%s", out.String())
	}
}
