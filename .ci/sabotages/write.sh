# Group commit, rehearsals and dedupe keys.
sabotage "the sharing of a write" internal/engine/pipeline.go 's/joins: !p.config.Async/joins: false/' TestSixtyFourDurableWritersShareTheirWrites ./internal/engine
sabotage "the end of each batch of a group" commitlog/writer.go 's/i == end-1/i == len(g.records)-1/' TestAGroupThatFindsTheDiskFullKeepsJustWhatItAcknowledges ./internal/engine
sabotage "keeping the batches that a failed write has stored" commitlog/undo.go 's/if end == len(g.records) || /if true || /' TestAGroupThatFindsTheDiskFullKeepsJustWhatItAcknowledges ./internal/engine
sabotage "the withdrawal of a cancelled request" internal/engine/pipeline_group.go 's/p.group.withdraw(r)//' TestCancelledWriteSaysThatItsOutcomeIsUnknown ./internal/engine
sabotage "counting a group against the cap" internal/engine/pipeline_group.go '/ahead += /d' TestAGroupStopsAtTheCap ./internal/engine
sabotage "the window between two commands of a group" internal/engine/command/dedupe.go 's/first.command != b.commands/false/' TestNoDedupeKeyHoldsWithinAGroupIfTheWindowIsZero ./internal/engine
sabotage "the rehearsal" internal/engine/command/rehearsal.go '/_ = r.batch.Decide/d' TestNoCommandReadsTheDiskUnderTheAppendLock ./internal/engine
sabotage "taking a rehearsal's answers" internal/engine/command/rehearsal.go 's/return !b.rehearses && /return false \&\& /' TestCommonCommandsMakeTheirLookupsOnce ./internal/engine
sabotage "noting what a batch changes" internal/engine/command/rehearsal.go '/\*slot = b.Applied/d' TestARehearsalsAnswerGivesWayToALaterBatch ./internal/engine
sabotage "finding the receipts of an earlier run" internal/engine/open.go '/p.changes.HasReceipts.Store/d' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the receipts of messages that die" internal/engine/pipeline_marks.go 's/slices.Concat(k.requests, /slices.Concat(/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the receipts of messages that come after a plan" internal/engine/pipeline_marks.go 's/k.requests, k.late)/k.requests)/' TestADropKeepsTheKeyOfAMessageThatCameAfterItsPlan ./internal/engine
sabotage "the bound on receipts on a full disk" internal/engine/pipeline_marks.go 's/if room < 0 {/if false {/' TestAFullDiskIsFreedThoughNotAllKeysFit ./internal/engine
sabotage "an append's wait for the recovery" commitlog/room.go 's/w.awaitRecovery(ctx)/error(nil)/' TestReadsAfterAKillDoNotWaitForTheLogsSyncButWritesDo ./internal/engine
sabotage "syncing at Open what durable queries have to show" internal/engine/open.go 's/tail.Durable() >= tail.End/true/' TestWhatRecoveryCallsDurableIs ./internal/engine
sabotage "sparing a trickle of writes the idle checkpoint" internal/engine/checkpoint.go 's/>= c.everyBytes.Load().idleCheckpointFraction/> 0/' TestAStoreThatFallsIdleTakesACheckpointUnlessItsTailIsShort ./internal/engine
sabotage "the horizon of a longer dedupe window" internal/engine/command/horizon.go 's/window > old {/window > old \&\& false {/' TestALongerWindowBringsBackNoKey ./internal/engine
sabotage "the position of a dedupe horizon" internal/engine/command/horizon.go 's/m.Position < h.position && //' TestAHorizonSparesLaterMessages ./internal/engine
sabotage "the horizon of a receipt" internal/engine/command/dedupe.go 's/ !last.ended \&\&//' TestALongerWindowBringsBackNoKeyThatHasAReceipt ./internal/engine
sabotage "the horizon of a receipt that is replaced" internal/engine/command/amend.go 's/inForce = !ended \&\& /inForce = /' TestReplacingAReceiptBringsBackNoKey ./internal/engine
sabotage "passing over an ended receipt for a message" internal/engine/command/dedupe.go 's/!last.found || last.ended ||/!last.found ||/' TestAnEndedReceiptHidesNoLaterUseOfItsKey ./internal/engine
sabotage "keeping a key beside an ended receipt" internal/engine/command/keep.go 's/kept = !ended \&\& /kept = /' TestAnEndedReceiptHidesNoLaterUseOfItsKey ./internal/engine
sabotage "a condition's look behind the batch's expired version" internal/engine/command/condition.go 's/(!r.HasExpired(b.now) ||/(true ||/' TestAConditionSeesTheBatchsVersionBehindAnExpiredOne ./tests/integration
