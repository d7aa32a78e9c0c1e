# Inboxes, expiry, whole changes and keyed state, where the simulator does not reach.
sabotage "a search's choice of its rarest key" internal/engine/query/lookup.go 's/if len(others) == 0 || isSparser(others, hits) {/if len(others) == 0 {/' TestALookupOfSeveralKeysCostsWhatTheRarestDoes ./internal/engine
sabotage "a deletion's reach to the edits that come after its plan" internal/engine/command/deletion.go 's/if !d.Names(m) {/if true {/' TestAnEditOvertakesADeletion ./internal/engine/cleaner
sabotage "waking an inbox for a queue that it has just joined" internal/engine/watch/inbox.go 's/if r.Body == nil {/if true {/' TestInboxFollowGoesOnLive ./tests/integration
sabotage "a group's last look at a message's expiry" internal/engine/consumer/turn.go 's/if t.store.HasExpired(&t.page\[i\]) {/if false {/' TestALoopGetsNoMessageThatHasExpiredMeanwhile ./tests/integration
sabotage "the erasure of a key from the order of keys" internal/view/keyorder/row.go 's/found = !used/found = false/' TestALargeStoresErasureTakesAKeyFromTheOrderOfKeys ./internal/engine
sabotage "the reset for a token of format 1" internal/engine/query/feed.go 's/if f.Group != "" && t.format1 != nil {/if false {/' TestFixturesGiveTheirAnswers ./tests/compat
sabotage "a duplicate's passing over earlier dead letters" internal/engine/cleaner/deadletters.go 's/search.Since(planned)/search.Since(0 * planned)/' TestADuplicateBatchDeletesNoDeadLetter ./tests/integration
sabotage "the refusal of a batch whose retry would delete its message" internal/engine/command/deletion.go 's/if named.first <= i && /if false \&\& /' TestABatchWhoseRetryWouldDeleteItsOwnMessageIsRefused ./tests/integration
sabotage "a search's new list of queues for a new snapshot" internal/engine/query/lookup.go '/l.members = nil/d' TestARaceWithARemovalShowsNothingThatCameAfterIt ./tests/integration
sabotage "a first page's move past a later mark" internal/engine/query/read.go 's/movable := r.ownSnapshot/movable := false \&\& r.ownSnapshot/' TestReadersInARaceWithABatchSeeAllOfIt ./tests/integration
