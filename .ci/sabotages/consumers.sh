# Queries and consumers.
sabotage "the record of an attempt at a suspect" internal/engine/consumer/suspect.go 's/Retry: t.retry(attempt, causeUnfinished), //' TestMessageThatKillsTheProcessBecomesADeadLetter ./tests/integration
sabotage "taking back the count of a suspect that is not alone" internal/engine/consumer/suspect.go 's/_ = t.commit(nil, t.overlapped(), command.NoMessage)/_ = command.NoMessage/' TestSlowSuspectHoldsUpOthersForLongerAfterEachCrash ./tests/integration
sabotage "the waking of a queue by a deletion" internal/engine/consumer/group.go 's/g.wake(mark.Queue)//' TestRemovingTheFailingMessageEndsTheWait ./tests/integration
sabotage "the news of a reset to a loop" internal/engine/watch/watch.go 's/l.Reset()/_ = l/' TestResetUnderCursorFollowTakesEffectAtTheNextMessage ./tests/integration
sabotage "the recovery from an error's methods" internal/engine/consumer/attempt.go 's/defer func() { _ = recover() }()//' TestHostileFailuresAreFailedAttempts ./tests/integration
sabotage "a suspect's running alone" internal/engine/handlerlock.go 's/for l.holders.Load() > 0 {/for false {/' TestSuspectWaitsForAnotherGroupsHandlerUntilTheTimeout ./tests/integration
sabotage "a follower's search for cleaned marks" internal/engine/query/feed.go 's/if p.Deletions && p.Log/if false \&\& p.Log/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the test of a token's history" internal/engine/query/feed.go 's/if shared == f.relied.End {/if shared >= 0 {/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "a timeline's identity" internal/engine/query/history.go 's/ && span.ID == point.ID//' TestATokenFromLostWritesIsStale ./tests/integration
sabotage "the visibility of a cursor that a claim has made" internal/engine/query/cursors.go 's/if err := r.WaitVisible(ctx); err/if err := error(nil); err/' TestTheCursorThatAClaimHasMadeIsListed ./tests/integration
sabotage "the end of a retry with its message" internal/engine/query/cursors.go 's/|| !live ||/|| !live \&\& false ||/' TestRemovingTheFailingMessageEndsTheWait ./tests/integration
sabotage "a commit's change of a held cursor" internal/engine/command/move.go 's/to.State() == from.State:/to.Offset == from.Offset \&\& to.Attempts == from.Attempts:/' TestResetWhileAHandlerRuns ./tests/integration
sabotage "the test under the lock that a failed message lives" internal/engine/command/move.go 's/if !live {/if !live \&\& false {/' TestFailureOfAMessageThatIsDeletedMeanwhileLeavesNoText ./tests/integration
sabotage "the test of where a dead letter lies" internal/view/deadletter/headers.go 's/if hasQueue && (/if false \&\& hasQueue \&\& (/' TestDeletionSparesAForwardedDeadLetter ./tests/integration
sabotage "the end of a chain of dead letters" internal/view/deadletter/headers.go 's/storedIn = l.Queue/_ = l.Queue/' TestDeletionSparesTheDeadLetterOfAMessageThatWasSentBack ./tests/integration
sabotage "the empty fork after lost deletions" internal/engine/query/feed.go 's/if f.deaths > shared {/if false {/' TestForkIsEmptyIfTheLostWritesKilledMessages ./tests/integration
sabotage "the shared start of suspects' waits" internal/engine/handlerlock.go 's/since = earlier/_ = earlier/' TestLaterSuspectsDoNotWaitForTheSameHandlerAgain ./tests/integration
sabotage "the deadline of a suspect that has waited" internal/engine/consumer/suspect.go 's/time.Until(t.aloneUntil)/t.timeout()/' TestSuspectsDelayOtherHandlersByOneTimeoutInAll ./tests/integration
sabotage "telling an Advance from a reset" internal/engine/command/move.go 's/case t.Forward && from.Holder/case false \&\& from.Holder/' TestAdvanceNeverMovesALoopBack ./tests/integration
sabotage "the position of a deleted message that ends a page" internal/engine/query/paging.go 's/if err != nil || found {/if err != nil || found \&\& false {/' TestOlderThanPagesAcrossADeletedMessageOfABatch ./tests/integration
sabotage "the refusal to guess a reclaimed message's place" internal/engine/query/paging.go 's/case r.StoredAt == m.StoredAt:/case false:/' TestOlderThanPagesAcrossADeletedMessage ./tests/integration
sabotage "the neighbours of a reclaimed message that ends a page" internal/engine/query/paging.go 's/case r.Position < m.previous:/case false:/' TestOlderThanPagesAcrossAReclaimedMessageWhateverTheClockDid ./tests/integration
