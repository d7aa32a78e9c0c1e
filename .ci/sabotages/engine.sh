# The engine.
sabotage "the log's sync before a swap" internal/engine/cleaning.go 's/return asOf, s.Now(), s.writer().Sync(ctx, asOf)/return min(asOf, s.writer().Durable()), s.Now(), nil/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "a group's hold on its history" internal/engine/groups.go 's/g.pin(ctx)/ctx/' TestAGroupCommitsNothingThatItHasReadFromALogThatIsSetAside ./cluster
sabotage "a replacement's wait for descriptors" internal/engine/replica.go 's/!vfs.NoDescriptors(err) ||/true ||/' TestACopyIsTakenThoughEachStepLacksADescriptorOnce ./cluster
sabotage "the sync of the durable mark" internal/engine/background.go 's/return b.writer().SyncDurableMark()/return nil/' TestTheDurableMarkIsSyncedWithinASecond ./internal/engine
sabotage "measuring a store that has no cap" internal/engine/space.go '/^func (m \*spaceManager) measure() /a if !m.isCapped() { return nil }' TestTheStoreKnowsItsSizeBeforeItHasACap ./internal/engine
sabotage "the rollback after a failed sync" internal/engine/rebuild.go 's/saved.Views.Start, durable, saved/saved.Views.Start, r.applied.Load(), saved/' TestAFailedBatchShowsInNoAnswer ./internal/engine
sabotage "a stopped node's dormancy" internal/engine/background.go 's/ && b.parts.Dir.HasRaft() {/ \&\& false {/' TestOpeningAStoppedNodeWritesNothing ./cluster
sabotage "a claim's going without a sync" internal/engine/engine.go 's/^\tif e.isReplica() {/\tif true {/' TestHealthyGroupSyncsOnceForEachTurn ./tests/integration
sabotage "dropping more where the oldest free nothing" internal/engine/space.go 's/if !dropped /if (dropped || true) /' TestAWriteIsRefusedOnlyOnceSheddingDropsNoMore ./internal/engine
sabotage "the wait for a skip of offsets" internal/engine/pipeline.go 's/if p.batch.Skips {/if false {/' TestASkipOfOffsetsDoesNotShowBeforeItsSync ./internal/engine
sabotage "measuring the store after a failed merge" internal/engine/checkpoint.go 's/return errors.Join(err, c.space.measure()) .. Some.*/return err/' TestTheStoreKnowsItsSizeAfterAFailedMerge ./internal/engine
sabotage "a count's test for marks past its snapshot" internal/engine/query/readpoint.go 's/exact = lastMark < at.below/exact = lastMark >= 0/' TestACountIsTrueOfOneMoment ./internal/engine
sabotage "a read-only store's announcement of a record" internal/engine/tailer.go 's/if !t.hub.Idle() {/if false {/' TestAReadOnlyStoreWakesOnlyTheFollowersThatAnAppendConcerns ./internal/engine
sabotage "the sync of a log that a killed writer has created" internal/engine/storedir/storedir.go 's/return d.FS.SyncDir(d.Log())/return nil/' TestAStoreOpensAfterAKillInItsCreationAndAPowerCutInTheNextOpen ./internal/engine
sabotage "holding writers off for a page that they keep overtaking" internal/engine/query/readpoint.go 's/optimisticAttempts = 16/optimisticAttempts = 1000/' TestAPageIsTrueOfOneMomentThoughMarksOvertakeEachAttempt ./internal/engine
sabotage "a locked count's test for a failed catch-up" internal/engine/query/readpoint.go 's/ && lastMark < below/ \&\& lastMark >= 0/' TestACountUnderTheLockIgnoresWhatAFailedCatchUpHasApplied ./internal/engine
sabotage "a locked count's test for a message that has come expired" internal/engine/query/readpoint.go 's/; gained || err/; false \&\& gained || err/' TestACountUnderTheLockLeavesOutAMessageThatHasComeExpired ./internal/engine
# The search for versions has the same bound, and would make up for the lack of the first.
sabotage "a read's bound on the expired messages" internal/engine/query/expiry.go 's/{ return position >= below }/{ return false }/; s/versions.below = below/_ = below/' TestAnExpiredVersionPastTheSnapshotHidesNothing ./internal/engine
sabotage "the bound on a remembered set of expired messages" internal/engine/query/expiry.go 's/ || set.last >= below {/ {/' TestAnExpiredVersionPastTheSnapshotHidesNothing ./internal/engine
sabotage "the versions of an expired message that is not yet visible" internal/engine/query/expiry.go 's/if below != consumequeue.Unbounded {/if false {/' TestAnExpiredVersionThatIsNotYetVisibleHidesTheOlderOnes ./internal/engine
sabotage "the bound on the tombstone that an expiry spares" internal/engine/query/versions.go 's/Key: key, Raw: true, Below: v.below}/Key: key, Raw: true}/' TestATombstonePastTheSnapshotChangesNoCount ./internal/engine
sabotage "forgetting what rests on a hiding tombstone" internal/engine/query/versions.go 's/ && hiding != NoOffset$/ \&\& slices.Contains(offsets, hiding)/' TestATombstonePastTheSnapshotChangesNoCount ./internal/engine
sabotage "catching up after the search for expired versions" internal/engine/query/expiry.go 's/e.Unmarked.Snapshot(AllowStale(ctx))/0, error(nil)/' TestAReadOnlyCountLeavesOutAnExpiredKeyThatIsCleanedMeanwhile ./internal/engine
