# Decisions and cleaning.
sabotage "the mark that ends a released message" internal/engine/command/decide.go 's/, c.Resolves\.\.\.))/, c.Resolves[0]))/' TestCrashes
sabotage "reclaiming before dropping the oldest" internal/engine/cleaner/shed.go 's/err := j.reclaim(anyDead, tight); err != nil {$/err := error(nil); err != nil {/' TestSheddingDropsNothingIfDeadBytesMakeRoom ./internal/engine
sabotage "compaction's keeping of messages without keys" compaction/pass.go '/case r.Key == nil:/,/default:/{/p.survivors = append/d}' TestCompactionKeepsMessagesWithoutKeys ./tests/integration
sabotage "a tombstone's wait for older values" internal/engine/cleaner/tombstones.go 's/if len(hiding) > 0 {/if len(hiding) < 0 {/' TestTombstoneStaysWhileAnotherQueueHoldsAnOlderValue ./tests/integration
sabotage "retention's way round such a tombstone" internal/engine/cleaner/tombstones.go 's/if s.compacts {/if false {/' TestRetentionPassesOverATombstoneThatHidesAValue ./tests/integration
sabotage "the forgetting of a topic's batches" internal/engine/cleaner/receipts.go 's/ || r.Topic == digest/ \&\& digest != 0/' TestDeleteTopicForgetsItsDedupeKeys ./tests/integration
sabotage "the erasure of names in receipts" internal/engine/cleaner/receipts.go 's/receipts\[i\] = r.WithoutNames()/receipts[i] = r/' TestErasureTakesDeletedNamesOutOfReceipts ./tests/integration
sabotage "a deletion's test that a message is still scheduled" internal/engine/command/amend.go 's/if !holds {/if !holds \&\& false {/' TestReleaseOvertakesADeletion ./internal/engine/cleaner
sabotage "the test that a dead-letter queue is still empty" internal/engine/command/amend.go 's/return next == mark.Offset, err/return next >= 0, err/' TestDeadLetterQueueIsNotDroppedUnderANewLetter ./internal/engine/cleaner
sabotage "a deletion's test that a transaction is unchanged" internal/engine/command/amend.go 's/if !open {/if !open \&\& false {/' TestDeletionOvertakesAnotherInOneTransaction ./internal/engine/cleaner
sabotage "the second look for dead letters" internal/engine/cleaner/delete.go 's/err != nil || !changes {/err != nil || changes || true {/' TestDeadLetterOvertakesADeletion ./internal/engine/cleaner
sabotage "the retirement of deleted queues" internal/engine/cleaner/cleaner.go '/^\t\tj.retire,$/d' TestCrashAtEveryStepOfErasingNames
sabotage "the end of cursors' tombstones in an erasure" internal/engine/cleaner/cleaner.go '/^\t\tj.killCursorTombstones,$/d' TestCrashAtEveryStepOfErasingNames
sabotage "keeping retirements" internal/engine/cleaner/needed.go '/case commitlog.KindRetire, /{n;s/true/false/}' TestCrashAtEveryStepOfErasingNames
sabotage "a retired queue's mark outlasting its messages" internal/engine/cleaner/needed.go 's/return j.anyStays(mark.Queue, compaction.Range{To: mark.Offset})/return false, nil/' TestEraseOfNamesGoesOnAfterASegmentWasLeft ./tests/integration
sabotage "resets outlasting what they override" internal/engine/cleaner/resets.go 's/if overrides\[t.Topic\] || /if /' TestEraseOfNamesGoesOnAfterASegmentWasLeft ./tests/integration
sabotage "a retired queue's start" compaction/compaction.go '0,/c.raise(droppedAt(retired))/s//_ = retired/' TestCrashAtEveryStepOfErasingNames
sabotage "the purge of a resumed erasure" internal/engine/cleaner/cleaner.go 's/j.store.Purge(j.ctx); err/error(nil); err/' TestCrashAtEveryStepOfErasingNames
sabotage "the erasure of a handler's error" internal/engine/cleaner/retries.go 's/j.store.Mark(j.ctx, moves.Records, nil)/nil/' TestEraseTakesTheErrorTextOfADeletedMessage ./tests/integration
sabotage "the zero time in local time" internal/limits/time.go 's/zone == time.UTC || zone == time.Local {/zone == time.Local { return true } else if zone == time.UTC {/' TestZeroTimeMeansNowAfterAConversion ./tests/integration
