package query_test

import (
	"errors"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/query"
)

// FuzzParseID checks that a text is either refused as invalid input, or is the only spelling of its ID.
func FuzzParseID(f *testing.F) {
	f.Add(query.ID{Queue: commitlog.JoinName("chat", "alice:bob"), Offset: 300, StoredAt: -1}.String())
	f.Add("AQ")
	f.Fuzz(func(t *testing.T, text string) {
		id, err := query.ParseID(text)
		if errors.Is(err, errs.Invalid) {
			return
		}
		if err != nil || id.String() != text || id.Offset < 0 {
			t.Fatalf("%q parses to %#v, %v", text, id, err)
		}
	})
}
