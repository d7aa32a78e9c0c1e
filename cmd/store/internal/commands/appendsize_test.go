package commands

import (
	"strings"
	"testing"

	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/internal/limits"
)

// A batch is cut by its messages' sizes, and the admin socket refuses one that is too large.
func TestSizeOfCoversALongDedupeKey(t *testing.T) {
	e := &msgjson.Entry{Topic: "t", Queue: "0", DedupeKey: strings.Repeat("k", limits.KeyBytes)}
	var a socketAppender
	if err := a.add(e); err != nil {
		t.Fatal(err)
	}
	if size, sent := sizeOf(e), len(a.batch.Payload()); size < sent {
		t.Errorf("a message counts as %d bytes, and takes %d in a request", size, sent)
	}
}
