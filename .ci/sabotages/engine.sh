# The engine.
sabotage "the log's sync before a swap" internal/engine/cleaning.go 's/return asOf, c.Now(), c.writer().Sync(ctx, asOf)/return min(asOf, c.writer().Durable()), c.Now(), nil/' TestCrashes
sabotage "a group's hold on its history" internal/engine/groups.go 's/e.Pin(ctx)/ctx/' TestAGroupCommitsNothingThatItHasReadFromALogThatIsSetAside ./cluster
sabotage "a replacement's wait for descriptors" internal/engine/replace.go 's/!vfs.NoDescriptors(err) ||/true ||/' TestACopyIsTakenThoughEachStepLacksADescriptorOnce ./cluster
sabotage "the sync of the durable mark" internal/engine/background.go 's/return e.writer().SyncDurableMark()/return nil/' TestTheDurableMarkIsSyncedWithinASecond ./internal/engine
sabotage "measuring a store that has no cap" internal/engine/capacity.go '/^func (e \*Engine) measure() /a if e.maxBytes <= 0 { return nil }' TestTheStoreKnowsItsSizeBeforeItHasACap ./internal/engine
sabotage "the rollback after a failed sync" internal/engine/rollback.go 's/saved.Views.Start, durable, saved/saved.Views.Start, e.appliedTo(), saved/' TestAFailedBatchShowsInNoAnswer ./internal/engine
sabotage "a stopped node's dormancy" internal/engine/background.go 's/ && e.parts.Dir.HasRaft() {/ \&\& false {/' TestOpeningAStoppedNodeWritesNothing ./cluster
sabotage "a claim's going without a sync" internal/engine/groups.go 's/if e.config.Cluster != nil {/if true {/' TestHealthyGroupSyncsOnceForEachTurn ./tests/integration
