package replica

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
)

func TestWhoMayAskToBeListed(t *testing.T) {
	members := roster{Members: []Member{{ID: 1, Name: "a"}, {ID: 2, Name: "b"}}}
	for name, c := range map[string]struct {
		id     memberID
		name   string
		listed bool
		want   error
	}{
		"a new node":                            {3, "c", false, nil},
		"a replacement":                         {3, "b", false, nil},
		"a member that has moved":               {2, "b", true, nil},
		"a removed member that has moved":       {3, "c", true, errs.Removed},
		"a member that has since been replaced": {3, "b", true, errs.Removed},
		"another member's id":                   {1, "c", false, errs.Conflict},
		"no id":                                 {0, "c", false, errs.Invalid},
		"one of Raft's own ids":                 {memberID(raft.LocalAppendThread), "c", false, errs.Invalid},
		"no name":                               {3, "", false, errs.Invalid},
	} {
		request := joinRequest{Member: Member{ID: c.id, Name: c.name, Addr: DefaultAddr}, Listed: c.listed}
		if err := request.checkAgainst(members); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestANewLeaderTakesNobodyForDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newSteppedFollower(t) // which has heard from b, and not from c
		f.leader = leader{since: time.Now(), ctx: t.Context()}
		f.term = f.appliedTerm
		for _, want := range []error{transport.ErrNotLeader, errs.Conflict} {
			_, removal := f.node.handleRemove(t.Context(), listing{Name: "b"})
			_, transfer := f.node.handleTransfer(t.Context(), memberRequest{"c"})
			if !errors.Is(removal, want) || !errors.Is(transfer, want) {
				t.Errorf("a removal gets %v and a transfer %v, want %v", removal, transfer, want)
			}
			time.Sleep(f.node.config.idleTimeout())
		}
	})
}

func TestARemovalThatIsRepeatedSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newSteppedFollower(t)
		f.leader = leader{since: time.Now(), ctx: t.Context()}
		f.term = f.appliedTerm
		if _, err := f.node.handleFind(t.Context(), memberRequest{"gone"}); !errors.Is(err, errs.NotFound) {
			t.Errorf("a name that is no member's gets %v", err)
		}
		if _, err := f.node.handleRemove(t.Context(), listing{"gone", f.roster.Index}); err != nil {
			t.Errorf("a member that has gone since it was listed gets %v", err)
		}
		if _, err := f.node.handleRemove(t.Context(), listing{"new", f.roster.Index + 1}); !errors.Is(err, transport.ErrNotLeader) {
			t.Errorf("a member that this leader has not heard of gets %v", err)
		}
	})
}
