# Sorted segments.
sabotage "the blocks' checksum test" commitlog/part.go 's/if !p.seal.intact(b, s.start)/if false/' TestEveryByteOfASortedSegmentIsChecked ./commitlog
sabotage "the checksum test of the table of positions" commitlog/order.go 's/ || le.Uint32(chunk) != chunkSum(p.seal, number, chunk)//' TestEveryByteOfASortedSegmentIsChecked ./commitlog
sabotage "the sync of a sorted segment's part" commitlog/partwriter.go 's/return w.file.Sync()/return nil/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the wait for all of a sorted segment's parts" commitlog/names.go 's/unfinished := len(latest) < files\[0\].Parts/unfinished := false/' TestASortedSegmentIsInForceOnlyWithAllItsParts ./commitlog
sabotage "keeping the other parts of a lost one" commitlog/names.go 's/ && len(all) > 0 && all\[0\].Base == files\[0\].Base//' TestALostOrCutPartCostsOnlyItsOwnRecords ./commitlog
sabotage "a lost part's records being damaged and not gone" commitlog/sortedreader.go 's/len(r.listed) < s.Parts/false/' TestALostOrCutPartCostsOnlyItsOwnRecords ./commitlog
sabotage "the name of a part that has lost a message" commitlog/sort.go 's/^\t\t\ts.name.KeepsAll = false$//' TestOnlyRemovingAUsersRecordCountsAsCleaning ./commitlog
sabotage "a mark's wait for the records in other parts" internal/engine/cleaner/reclaim.go 's/if r.Part.Parts <= 1/if true/' TestAMarkOutlastsItsPartWhileAnotherHasItsMessage ./internal/engine
sabotage "keeping dead messages through a sort" internal/engine/cleaner/sort.go 's/return !hasMessages(queue) && queue != cursors.Queue/return queue != cursors.Queue/' TestASortedLogIsBackedUpAndRestoredToAnyTime ./tests/integration
sabotage "a new name for each rewrite" commitlog/names.go 's/s.Revision = old.Revision + 1/s.Revision = old.Revision/' TestAReplayNoticesARewriteOfAnIdleLog ./internal/engine
sabotage "the checkpoints of a store with small segments" internal/engine/config.go 's/min(c.CheckpointBytes, views.MaxFileBytes())/c.CheckpointBytes/' TestNoIndexFileOutgrowsASegment ./tests/integration
