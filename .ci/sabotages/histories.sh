# The histories of a backup in a bucket.
archive=internal/maintenance/archive
sabotage "the wait for a rival history to begin" $archive/plan.go 's/br.first > at ||/false ||/' TestOneWriteToACopyDoesNotReplaceAStoreThatGoesOn ./$archive
sabotage "keeping a history that was left for an older one" $archive/history.go 's/return br.puts\[i\]/return later(from, br.puts[min(i, 0)])/' TestAHistoryStaysForKeepAfterARestoreHasGoneBackToTheOneBefore ./$archive
sabotage "the order of two histories in the bucket" $archive/plan.go 's/|| br.puts\[len/|| false \&\& br.puts[len/' TestAWrongClockDoesNotBringBackAHistoryThatWasLeft ./$archive
sabotage "the start of a history that no chunk has" $archive/history.go 's/if start > after {/if false {/' TestAHistoryCountsFromItsFirstWriteThoughOnlyALaterBaseHasThat ./$archive
sabotage "the refusal of a last chunk that is cut short" $archive/plan.go 's/if ok \&\& goesOn/if false \&\& ok \&\& goesOn/' TestALastChunkThatIsCutShortFailsOnlyTheRestoresThatNeedIt ./$archive
sabotage "the check of a label that has changed" $archive/writer.go 's/|| earlier != nil/|| false \&\& earlier != nil/' TestAWriterStopsOnceItsPrefixHasBeenEmptiedAndGivenToAnotherStore ./$archive
sabotage "the date of a restored history" $archive/writer.go 's/max(c.earliest, began)/c.earliest/' TestAStoreThatWasRestoredToATimeIsTheNewestBeforeItIsWrittenTo ./$archive
sabotage "going back to a history that was left" $archive/history.go 's/if c.earliest > c.latest {/if false {/' TestASecondRestoreToALaterTimeReplacesTheFirst ./$archive
sabotage "closing a base's files where open files cannot be removed" $archive/base.go 's/if w.dir.FS.RemovesOpenFiles() {/if true {/' TestEraseWorksDuringEachRequestWhereOpenFilesCannotBeRemoved ./$archive
sabotage "the check that a reopened file is the one that was described" $archive/describe.go 's/if found != want {/if found.Bytes != want.Bytes {/' TestABaseTakesNoPieceFromALogThatHasReplacedItsOwn ./$archive
sabotage "the recipients of a backup that has lost its label" $archive/writer.go 's/b.Label.check(mine)/label{b.Label.Store, mine.Recipients}.check(mine)/' TestABackupIsLabelledAgainOnlyWithItsOwnRecipients ./$archive
sabotage "the end of what one backup sends" $archive/writer.go 's/w.sendUpTo(ctx, l.head().Position)/w.sendUpTo(ctx, maxPosition)/' TestSendAllEndsThoughTheStoreGrowsFasterThanItIsSent ./$archive
sabotage "the refusal of pieces with no label or manifest" $archive/writer.go 's/if isNew \&\& len/if false \&\& isNew \&\& len/' TestPiecesAreNotSharedWhereNothingTellsTheirRecipients ./$archive
