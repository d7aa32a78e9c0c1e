# The backup to a bucket.
archive=internal/maintenance/archive
sabotage "the refusal of another store's bucket" $archive/manifest.go 's/case l.Store != writer.Store:/case false:/' TestAnotherStoreOrOtherRecipientsAreRefused ./$archive
sabotage "an object's checksum" $archive/object.go 's/case le.Uint32(sum\[:\]) != summed.sum:/case false:/' TestEachMissingOrAlteredObjectIsNamed ./$archive
sabotage "the second fetch of an object that broke off" $archive/object.go 's/readAttempts = 3/readAttempts = 1/' TestARestoreFetchesAgainWhatBreaksOff ./$archive
sabotage "the finding of a hole among the chunks" $archive/history.go 's/from > reach && !expired {/false {/' TestEachMissingOrAlteredObjectIsNamed ./$archive
sabotage "a base's need of a chunk that has rolled with it" $archive/history.go 's/ || rest\[0\].start < b.End {/ {/' TestAChunkThatHasNotRolledDoesNotFollowABaseThatHas ./$archive
sabotage "the time up to which a gap had not begun" $archive/history.go 's/next.LastSeen.End == r.end {/false {/' TestTheSecondBeforeIsRestoredEvenIfTheDeletionItselfIsNeverSeen ./$archive
sabotage "the refusal of histories that were written side by side" $archive/plan.go 's/return br.first < earlier.last ||/return false ||/' TestACopyThatIsWrittenToBesideTheStoreHarmsNeither ./$archive
sabotage "the check of a record before it is sent" commitlog/batches.go 's/if !ok || !f\[:size\].intact(salt, at) {/if !ok {/' TestDamageIsNotSentAndARepairGetsANewBase ./$archive
sabotage "the check of a file before it is sent" $archive/base.go 's/Visitor{Record: visit}); err != nil {/Visitor{Record: visit}); false {/' TestDamageIsNotSentAndARepairGetsANewBase ./$archive
sabotage "noticing that the log has been replaced" $archive/tail.go 's/if t.anchor == nil {/if true {/' TestAWriterNoticesThatTheLogHasBeenReplaced ./$archive
sabotage "the base after an erasure" $archive/tail.go 's/c.endsErasure || batch.EndsErase/false/' TestErasedBytesLeaveTheBucketAfterKeepAndNoSooner ./$archive
sabotage "the base that carries a hold" $archive/writer.go 's/if newHold {/if false \&\& newHold {/' TestARestoreKeepsAHoldThatBeganAfterTheFirstBase ./$archive
sabotage "keeping a base until its successor is old" $archive/upkeep.go 's/if r.isOld(run.base.putAt()) {/if true {/' TestErasedBytesLeaveTheBucketAfterKeepAndNoSooner ./$archive
sabotage "keeping the newest history" $archive/upkeep.go 's/if i == 0 || /if i < 0 || /' TestTheNewestStateAlwaysStays ./$archive
sabotage "keeping a history from when it was left" $archive/upkeep.go 's/all\[0\].branchFrom(h).firstPutFrom(h.lastPut())/h.lastPut()/' TestARestoredStoreGoesOnAndTheHistoryThatItLeftStaysForKeep ./$archive
sabotage "the bucket's clock in the upkeep" $archive/upkeep.go 's/own := c.historyTo(/c.now = w.config.Store.Now(); &/' TestUpkeepGoesByTheBucketsClock ./$archive
sabotage "the wait before a merged chunk is deleted" $archive/upkeep.go 's/c.now.Sub(ch.PutAt) >= grace/true/' TestMergedChunksStayLongEnoughForARestoreThatHasListedThem ./$archive
sabotage "the bound on the segments that a backup keeps open" $archive/segments.go 's/maxOpenSegments = 4/maxOpenSegments = 400/' TestAnOutageShowsInTheHealthAndKeepsFewFilesForAShortTime ./$archive
sabotage "letting go of files while the bucket is down" $archive/follow.go 's/if now-r.since >= patience {/if false {/' TestABaseThatCannotBeSentLetsGoOfItsFiles ./$archive
sabotage "the sync of a fetched segment" internal/maintenance/backup/fetched.go 's/errors.Join(file.Sync(), /errors.Join(/' TestAPowerCutAtAnyStepOfARestoreLeavesTheWholeStoreOrNone ./$archive
sabotage "the condition on a put" s3backup/client.go 's/ IfNoneMatch: new("\*"),//' TestTheBucketsContractHoldsOnAnyServer ./s3backup
sabotage "keeping a server's message out of an error" s3backup/client.go 's/request, ErrDenied, status, code)/request, ErrDenied, status, err)/' TestNoSecretAppearsInALogOrAnError ./s3backup
