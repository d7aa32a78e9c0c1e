# Costs that follow the work, and the shortcuts' own safeguards.
c=internal/engine/cleaner
sabotage "the census of a queue" compaction/census.go 's/return ranges > rangesPerTally || it.tallies() > 0/return ranges < 0/' TestCountsSkipTheGapsOfACompactedQueue ./internal/engine
sabotage "the ranges that a census lacks" compaction/census.go 's/first.live - killed/first.live - 0*killed/' TestCursorAgreesWithAPlainSet ./compaction
sabotage "the entries that a count subtracts" internal/engine/checkpoint.go 's/RemovedBy(inFiles)/RemovedBy(inFiles << 20)/' TestACountSurvivesAMergeBeforeTheNextCheckpoint ./internal/engine
sabotage "the skip of a dead key" internal/engine/query/lookup.go 's/maySkip := true/maySkip := false/' TestLatestSkipsTheVersionsOfADeletedKey ./internal/engine
sabotage "the survivors of a dead key" $c/deadkeys.go 's/if !dies(m) {/if false {/' TestADeadKeyHidesNothingInAnotherQueue ./internal/engine
sabotage "a repair's end to the marks of dead keys" internal/maintenance/repair/assess.go 's/if a.hasDeadKeys {/if false {/' TestAMessageThatARepairBringsBackIsFoundByItsKey ./tests/integration
sabotage "passing over a damaged version that is dead" internal/engine/query/lookup.go 's/return false, s.damageIfAlive(.*/return false, err/' TestADamagedVersionStopsNoLookupOnceItIsDeleted ./tests/integration
sabotage "remembering where no queue is" internal/view/vacancies.go 's/err == nil && passed >= minVacantRows/passed < 0/' TestDeletedQueuesCostAListingNothingAndTakeFewBytes ./internal/engine
sabotage "a queue that is used again among deleted ones" internal/view/viewset/viewset.go 's/s.vacancies.Occupy(string(r.Queue))/continue/' TestDeletedQueuesCostAListingNothingAndTakeFewBytes ./internal/engine
sabotage "a key that comes during a search of vacancies" internal/view/vacancies.go 's/s.to = strings.Clone(key)/continue/' TestVacanciesNeverSkipAKeyThatIsAlive ./internal/view
sabotage "a deletion's pass over its cursors" $c/delete.go 's/c.passOverDeleted(ctx, queue, .*//' TestCursorsOfADeletedQueueCostAsNone ./internal/engine
sabotage "a follower's reading of drop lists" internal/engine/query/gaps.go 's/if q.Name < g.queue ||/if true ||/' TestAFollowerLearnsOfDeletedQueuesFromTheirDropList ./internal/engine
sabotage "the erasure of drop lists" $c/erase.go '/j.replaceDropLists,/d' TestDeletedQueuesCostAListingNothingAndTakeFewBytes ./internal/engine
sabotage "a round's estimate" $c/reclaim.go 's/j.cleaner.estimate = &s//' TestARoundVisitsOnlyWhatHasChangedOrIsDue ./internal/engine
sabotage "the new marks in an estimate" $c/changes.go '/c.marked.add(r.Queue, r.Position)/d' TestARoundReclaimsWhatHasDiedSinceItsLastSurvey ./internal/engine
sabotage "the visit that follows a seal" $c/round.go 's/if next > sealed {/if next < sealed {/' TestRoundsMissNoQueue ./internal/engine
sabotage "the visit to all after the clock has gone back" $c/agenda.go 's/if clock.Now < a.latest {/if false {/' TestRoundsMissNoQueue ./internal/engine
sabotage "the visit to all after a hold" $c/agenda.go 's/if a.hold != hold && /if false \&\& /' TestRoundsMissNoQueue ./internal/engine
sabotage "the expiry in a checkpoint" internal/engine/open.go 's/e.cleaner.ResumeExpiry(.*//' TestABriefRunVisitsNoQueueUntilOneIsDue ./internal/engine
sabotage "no expiry at the end of a run that has changed a setting" $c/expire.go 's/ \&\& !c.expiring.isReconfigured() {/ {/' TestABriefRunExpiresWhatIsDueAndLetsAMistypedRetentionBeCorrected ./tests/integration
sabotage "an erasure's choice of files" $c/reclaim.go 's/onlyErasable := j.scrubs && !diskFull/onlyErasable := false/' TestAnErasureWritesTheFileThatHeldTheMessageAndLittleMore ./internal/engine
sabotage "the erasure of a retired queue's rows" internal/view/viewset/deleted.go 's/case ofQueues && /case false \&\& /' TestErasureInALargeStoreLeavesNoName ./internal/engine
sabotage "the erasure of a deleted cursor's rows" internal/view/cursors/listing.go 's/found = !alive/found = false/' TestErasureInALargeStoreLeavesNoName ./internal/engine
sabotage "the erasure of a deleted cursor's commits" $c/erasable.go 's/return !exists, err/return exists \&\& false, err/' TestErasureInALargeStoreLeavesNoName ./internal/engine
sabotage "the erasure of a handler's error" $c/erasable.go 's/ || cursors.ValueOf(r.Body).Cause != ""//' TestErasureInALargeStoreLeavesNoName ./internal/engine
sabotage "the erasure of a name in a dead receipt" $c/erasable.go 's/return eraseNames(views, \(.*\))$/return len(\1) < 0, nil/' TestErasureInALargeStoreLeavesNoName ./internal/engine
sabotage "the stub of a queue whose last message has been reclaimed" internal/maintenance/repair/assess.go 's/q.shown = !last.Dead/_ = last/' TestRepairKeepsTheNumberingOfAQueueWhoseLastMessageIsReclaimed ./tests/integration
sabotage "a checkpoint beside a damaged census" compaction/row.go 's/errors.Is(err, view.ErrDamaged) {/errors.Is(err, errors.ErrUnsupported) {/' TestADamagedCensusStopsNoCheckpoint ./internal/engine
sabotage "the end of an erasure that has served several deletions" $c/erase.go 's/(n.Offset) >= begun/(n.Offset) == begun/' TestAnEndFinishesEveryEarlierErasure ./$c
sabotage "leaving out a mark that follows its queue's deletion" internal/engine/command/decide.go 's/return reach <= state.Dropped/return reach < 0/' TestErasureInALargeStoreLeavesNoName ./internal/engine
sabotage "an end to the restarts of a tombstone's time" $c/tombstones.go '0,/restarted\[n.Offset\] = true/{//d}' TestRoundsMissNoQueue ./internal/engine
sabotage "the end of a dead key's mark" $c/needed.go 's/return skipsEntries(c.views, r)/return true, nil/' TestTheMarkOfADeadKeyGoesWithItsVersions ./internal/engine
sabotage "the search of a scope's own schedule for a key" internal/engine/cleaner/pending.go 's/turn := 4; ; turn \*= 2 {/turn := 4; ; turn = 4 {/; s/byKey.visitor(turn)/byKey.visitor(1<<30)/' TestADeletionPaysNothingForOtherScheduledMessages ./internal/engine
sabotage "one poll for all followers" internal/engine/tailer_followers.go 's/if !t.polling && !t.hub.Idle() {/if !t.hub.Idle() {/' TestIdleFollowersOfAReadOnlyStoreShareOnePoll ./internal/engine
sabotage "the search of a deleted topic's schedule by queue" internal/engine/cleaner/pending.go 's/&query.Due{For: d.scope, ByQueue: true}/\&query.Due{For: d.scope}/' TestADeletionPaysNothingForOtherScheduledMessages ./internal/engine
