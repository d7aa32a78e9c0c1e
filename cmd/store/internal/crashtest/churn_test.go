package crashtest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// churned runs a churner's first laps, and returns their journal and the store, which is closed.
func churned(t *testing.T) (dir string, j *journal) {
	dir, j = t.TempDir(), &journal{}
	s := session{store: open(t, dir, braid.Options{Async: true}), workload: forgedWorkload, report: j.record}
	must(t, s.churn(t.Context(), 8*lapChores))
	must(t, s.store.Close())
	return dir, j
}

func TestChurnAuditCatchesAWrongStore(t *testing.T) {
	dir, j := churned(t)
	s := open(t, dir, braid.Options{ReadOnly: true})
	m, err := auditChurn(t.Context(), s, newChurnModel(), forgedWorkload, []*journal{j})
	must(t, err)

	_, err = auditChurn(t.Context(), s, newChurnModel(), forgedWorkload+1, []*journal{j})
	wantViolation(t, err, "has the wrong")
	for range lapChores {
		j.record(event{Kind: acknowledged, Writer: churner})
	}
	_, err = auditChurn(t.Context(), s, newChurnModel(), forgedWorkload, []*journal{j})
	wantViolation(t, err, "no history explains")

	if m.erased == 0 {
		t.Fatal("nothing was erased")
	}
	must(t, checkErased(dir, m.dead[:m.erased]))
	wantViolation(t, checkErased(dir, []string{m.queues[compactedQueue].Messages[0].chore.secret()}),
		"was erased, but is in")
}

func TestWhatTheCleanerMayTake(t *testing.T) {
	a, b := chore{key: "a"}, chore{key: "b"}
	deleteAll := chore{verb: deleteMessages, kind: refmodel.DeleteQueue}
	tombstone, big := chore{key: "a", tombstone: true}, chore{padding: retainedBytes}
	for _, c := range []struct {
		name    string
		queue   refmodel.QueueName
		chores  []chore
		left    []braid.Offset
		allowed bool
	}{
		{"an old value", compactedQueue, []chore{a, b, a}, []braid.Offset{1, 2}, true},
		{"the latest value", compactedQueue, []chore{a, b, a}, []braid.Offset{0, 1}, false},
		{"a tombstone and what it hides", compactedQueue, []chore{a, tombstone}, nil, true},
		{"a tombstone alone", compactedQueue, []chore{a, tombstone}, []braid.Offset{0}, false},
		{"what is over the bound", boundedQueue, []chore{a, big}, []braid.Offset{1}, true},
		{"what is within the bound", boundedQueue, []chore{big, a}, []braid.Offset{1}, false},
		{"the start", expiringQueue, []chore{a, a, a}, []braid.Offset{2}, true},
		{"the middle", expiringQueue, []chore{a, a, a}, []braid.Offset{0, 2}, false},
		{"what has no policy", deletedQueue, []chore{a, a}, []braid.Offset{1}, false},
		{"nothing, after a deletion", deletedQueue, []chore{a, deleteAll}, []braid.Offset{0}, false},
	} {
		m, contents := newChurnModel(), newChurnContents()
		found := contents[c.queue]
		for _, chore := range c.chores {
			chore.queue = c.queue
			if slices.Contains(c.left, found.Next) {
				found.Add(newItem(chore, found.Next))
			}
			m = m.after(chore, true)
			found.Next = m.queues[c.queue].Next
		}
		if _, err := m.narrowedTo(contents); (err == nil) != c.allowed {
			t.Errorf("taking %s: got %v, want allowed: %t", c.name, err, c.allowed)
		}
	}
}

func TestSurveyTellsWhereASwapStopped(t *testing.T) {
	for _, c := range []struct {
		names []string
		want  leftovers
	}{
		{[]string{"0", "3", "other.tmp"}, leftovers{}},
		{[]string{"0", "0.tmp", "3"}, leftovers{unfinished: true}},
		{[]string{"0", "0-3-4", "3"}, leftovers{packed: true, replaced: true}},
		{[]string{"0-3-4", "2", "3"}, leftovers{packed: true, replaced: true}},
		{[]string{"0-3-4", "0.tmp", "3"}, leftovers{packed: true, unfinished: true}},
		{[]string{"0-3-4", "3"}, leftovers{packed: true}},
	} {
		dir := t.TempDir()
		must(t, os.Mkdir(filepath.Join(dir, "commitlog"), 0o700))
		for _, name := range c.names {
			must(t, os.WriteFile(filepath.Join(dir, "commitlog", name), nil, 0o600))
		}
		if got := surveyLog(dir); got != c.want {
			t.Errorf("%v: got %+v, want %+v", c.names, got, c.want)
		}
	}
}
