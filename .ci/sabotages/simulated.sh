# Inboxes, expiry, whole changes and keyed state, as the simulator sees them.
simulated() { sabotage "$@" TestCrashes ./internal/testkit/sim -crashes=30000; }

simulated "an inbox's place past its last change" internal/engine/query/inboxfeed.go 's/if f.place.step > 0 {/if false \&\& f.place.step > 0 {/'
simulated "an inbox's search for cleaned marks" internal/engine/query/inboxfeed.go 's/if p.gaps == nil && f.mayHave/if false \&\& p.gaps == nil \&\& f.mayHave/'
simulated "the end of a queue's changes at the leave" internal/engine/query/inboxfeed.go 's/below = min(below, row.Position)/if false \&\& left { & }/'
simulated "the reset of an inbox that has missed a leave" internal/engine/query/inboxfeed.go 's/if err == nil && lost > /if false \&\& err == nil \&\& lost > /'
simulated "the order of the notices that share a stub" internal/engine/query/inboxfeed.go 's/^\tcase Rescheduled:$/\tcase Reset:/'
simulated "keeping a queue's last deaths for inboxes" internal/engine/cleaner/needed.go 's/if mark.Queue.Internal() {/if true || mark.Queue.Internal() {/'
sabotage "the note of a leave that is forgotten for its age" internal/engine/cleaner/tombstones.go 's/if last != 0 {/if false \&\& last != 0 {/' TestMirrorsComeBackAfterAMonth
sabotage "the thirty days of a cursor's tombstone" internal/view/cursors/signals.go 's/= 30 \* 24 \* time.Hour/= 24 * time.Hour/' TestMirrorsComeBackAfterAMonth
simulated "the notice of a changed schedule" internal/engine/command/schedule.go 's/if !watched && /if true || !watched \&\& /'
simulated "MarkRead's need of a cursor" internal/engine/command/move.go 's/case t.Existing && /case false \&\& t.Existing \&\& /'
simulated "a search's need of all its keys" internal/engine/query/lookup.go 's/!slices.ContainsFunc(l.MoreKeys, lacks)/(true || &)/'

simulated "the hiding of expired messages that have no mark" internal/engine/query/query.go 's/if s.HasExpired(r) {/if false {/'
simulated "the expiry of superseded versions" internal/engine/query/expiry.go 's/if !views.Settings.Compacts(queue) {/if true || !views.Settings.Compacts(queue) {/'
simulated "the erasure that an expiry asks for" internal/engine/cleaner/expiremessages.go 's/if b.erasure == nil {/if false {/'
simulated "the age of an idle queue" internal/engine/cleaner/idle.go 's/|| !p.aged(/|| false \&\& !p.aged(/'

simulated "a deletion's reach to its batch's earlier messages" internal/engine/command/decide.go 's/if t.Dies {/if false \&\& t.Dies {/'
simulated "the offset that ExpectLatest needs" internal/engine/command/condition.go 's/case t.OnKey == KeyAt && latest.offset/case false \&\& t.OnKey == KeyAt \&\& latest.offset/'
sabotage "the start of a queue that its batch has deleted" internal/engine/command/move.go 's/; dropped {/; false \&\& dropped {/' TestStartFollowsTheDeletionOfItsQueueInABatch ./tests/integration

simulated "the rebuild for keys from before a topic was compacted" internal/view/viewset/keys.go 's/if err == nil && len(earlier) > 0 {/if false \&\& len(earlier) > 0 {/'
simulated "LatestOnly's search for a later version" internal/engine/query/filter.go 's/if !f.LatestOnly {/if true || !f.LatestOnly {/'
sabotage "the versions on a lookup's earlier pages" internal/engine/query/lookup.go 's/cmp.Or(l.snapshot, s.Visible())/cmp.Or(s.below, l.snapshot)/' TestLatestOnlyHoldsOnEveryPageOfALookup ./tests/integration
