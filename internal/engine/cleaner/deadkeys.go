package cleaner

import (
	"context"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/view/viewset"
)

// manyVersions is how many entries a key has to have in the index for its death to get a mark of its own.
const manyVersions = 64

// deadKeyMarks returns the marks that let later lookups skip the versions of a key, given a lookup that has gone
// through them all, and a test for the messages that are about to die. The marks go into the batch that kills those.
func deadKeyMarks(
	ctx context.Context, queries *query.Runner, done *query.Lookup, dies func(*commitlog.Record) bool,
) (marks []commitlog.Record, _ error) {
	if done.Candidates < manyVersions {
		return nil, nil
	}
	key := done.Target()
	for _, key.Scope = range slices.Compact([]commitlog.QueueName{key.Scope, commitlog.JoinName(key.Scope.Topic(), "")}) {
		from, below, err := longestDeadRun(ctx, queries, key, dies)
		if err != nil {
			return nil, err
		}
		if from == below {
			continue
		}
		err = queries.WithViews(ctx, func(views *viewset.Set) error {
			entries := indexfile.Query{Queue: key.Scope, Key: key.Key, LookupKeys: key.LookupKeys}
			mark, err := views.Marks.DeadKeyMark(key, uint64(views.Keys.FingerprintOf(&entries)), from, below)
			if err == nil {
				marks = append(marks, mark)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return marks, nil
}

// longestDeadRun returns the positions from..below-1 between two of a key's survivors that have the most candidates, if
// those are many. It gives up after as many survivors, since a key may be in use in any number of queues.
func longestDeadRun(
	ctx context.Context, queries *query.Runner, key compaction.Key, dies func(*commitlog.Record) bool,
) (from, below commitlog.Position, _ error) {
	end, err := queries.Snapshot(ctx)
	if err != nil {
		return 0, 0, err
	}
	l := query.Lookup{Queue: key.Scope, Key: key.Key, LookupKeys: key.LookupKeys, Raw: true, Below: end}
	most, passed, survivors := manyVersions-1, 0, 0
	endRun := func(start commitlog.Position) {
		if l.Candidates-passed > most {
			from, below, most = start, end, l.Candidates-passed
		}
		passed = l.Candidates
	}
	err = queries.Lookup(ctx, &l, func(m *commitlog.Record) bool {
		if !dies(m) {
			endRun(m.End())
			end = m.Position
			survivors++
		}
		return survivors < manyVersions
	})
	if l.Done() {
		endRun(commitlog.Origin)
	}
	return from, below, err
}

// skipsEntries reports whether the index file still has an entry that the mark of a dead key lets lookups skip. The
// mark that a repair writes has no key, and stays.
func skipsEntries(views *viewset.Set, mark *commitlog.Record) (bool, error) {
	fingerprint, ok := compaction.FingerprintIn(mark)
	if !ok {
		return true, nil
	}
	for r := range compaction.Listed(mark.Body) {
		from, below := commitlog.Position(r.From), commitlog.Position(r.To)
		found, err := views.Keys.HasAny(indexfile.Fingerprint(fingerprint), from, below)
		if found || err != nil {
			return true, err
		}
	}
	return false, nil
}

// surveyDeadKeys adds the needless marks of dead keys to a survey.
func (j *job) surveyDeadKeys(s *survey, views *viewset.Set, removed *commitlog.RemovedSet) error {
	place := j.queries.Log.PlaceOf(compaction.StoreQueue)
	checker := livenessChecker{views: views, removed: removed}
	return views.EachDeadKeyRow(func(row commitlog.QueueName) error {
		refs, err := views.Marks.Refs(row, removed)
		if err != nil {
			return err
		}
		return j.skipCorruption(j.eachUnneededMark(&checker, refs, func(at commitlog.Location, _ bool) error {
			if t := s.count(place, at); t != nil && j.scrubs {
				t.erasable = true
			}
			return nil
		}))
	})
}
