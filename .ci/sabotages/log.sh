# The commit log, the store's directory and its clock.
sabotage "the log's sync" commitlog/sync.go 's/if err := s.file.Sync(); err/if err := error(nil); err/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the sync of the log's directory" commitlog/sync.go 's/w.log.fs.SyncDir(w.log.dir)/error(nil)/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the records' checksum test" commitlog/frame.go 's/ && le.Uint32(f) == f.checksum(s, p)//' TestEveryByteFlipped
sabotage "the clearing of a cut tail" commitlog/recover.go 's/s.cutTo(s.allocated)/error(nil)/' TestCutTailStaysCut
sabotage "writing again what a failed sync dropped" commitlog/recover.go 's/w.rewrite(s, w.Durable())/w.rewrite(s, positionLimit)/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the sync of a packed segment" commitlog/pack.go 's/return p.file.Sync()/return nil/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "a sync's second try at opening the directory" commitlog/sync.go 's/if vfs.NoDescriptors(err)/if false/' TestANodeRecoversFromALackOfDescriptors ./cluster
sabotage "the store of the durable mark" commitlog/sync.go 's/w.durableFile.store(target)/w.durableFile.store(0)/' TestDamageToTheEndOfAKilledLogIsReported ./tests/integration
sabotage "the mark that puts a staged log in force" internal/engine/storedir/staging.go 's/stagedName) && d.stagedInForce/stagedName) \&\& false \&\& d.stagedInForce/' TestReplacementSurvivesTwoCrashesAtAnySteps ./internal/engine/storedir
sabotage "the way round a directory that cannot be renamed" internal/engine/storedir/replace.go 's/^\tif errors.Is(err, vfs.ErrImmovable)/\tif false/' TestReplacementSurvivesTwoCrashesAtAnySteps ./internal/engine/storedir
sabotage "the sync of a log's linked files" internal/engine/storedir/replace.go 's/return d.FS.SyncDir(to)/return nil/' TestReplacementSurvivesTwoCrashesAtAnySteps ./internal/engine/storedir
sabotage "the modes of a new store" internal/engine/storedir/storedir.go 's/d.Path, vfs.NoModel)/d.Path, "\/")/' TestNewStoreAndItsCopiesArePrivate ./tests/integration
sabotage "the closing of a store that others can read" internal/engine/storedir/storedir.go 's/err := d.protect(logger)/err := error(nil)/' TestWriterClosesAStoreThatOthersCanRead ./tests/integration
sabotage "the refusal of an address" internal/engine/storedir/address.go 's/if !isAddress(/if true || !isAddress(/' TestAddressIsNotTakenForAPath ./internal/engine/storedir
sabotage "the hold after a leap while running" internal/engine/clock/clock.go 's/k.hold(expected, now)/_ = now/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the hold after a leap while closed" internal/engine/clock/clock.go 's/k.hold(last.Seen, now)/_ = now/' TestNothingExpiresForTenMinutesAfterALeap ./tests/integration
sabotage "undoing a write on a full disk" commitlog/writer.go 's/undoErr := w.undoWrite()/undoErr := error(nil)/' TestWriteOnAFullDiskIsUndoneOnceThereIsSpace ./commitlog
sabotage "deferring an undo that finds no space" commitlog/writer.go 's/ || torn && / || torn \&\& false \&\& /' TestWriteOnAFullDiskIsUndoneOnceThereIsSpace ./commitlog
sabotage "finishing a deferred undo before the next write" commitlog/undo.go 's/w.err != nil || !w.undoDue/true/' TestWriteOnAFullDiskIsUndoneOnceThereIsSpace ./commitlog
sabotage "deferring no undo of a whole batch" commitlog/writer.go 's/ || torn && / || (torn || true) \&\& /' TestWholeBatchThatCannotBeUndoneStopsTheLog ./commitlog
sabotage "leaving the mapping on a full disk" commitlog/writer.go 's/ && !w.active.wasFull//' TestAppendsLeaveTheMappingOnceTheDiskWasFull ./commitlog
sabotage "a smaller step on a full disk" commitlog/room.go 's/used-s.fullAt/used/' TestWriteTakesTheSpaceThatWasAllocatedAhead ./commitlog
sabotage "opening a full disk without a needless truncation" commitlog/recover.go 's/if size == length {/if size < 0 {/' TestClosedStoreOpensWithoutSpaceToTruncate ./internal/engine
sabotage "opening a full disk with the reserve" internal/engine/open.go 's/p.parts.Dir.ReleaseReserve()/error(nil)/' TestKilledStoreCutsItsTailWithTheReserve ./internal/engine
sabotage "the warning of access that stays open" internal/engine/storedir/access.go 's/len(exposed) > 0/len(exposed) < 0/' TestOpenWarnsOnceOfAccessThatStaysOpen ./internal/engine
sabotage "taking a batch that lacks only zeros for whole" commitlog/undo.go 's/bytes.TrimRight(found, "\\x00")/found[:0]/' TestBatchThatLacksOnlyZerosIsNeverRefused ./commitlog
sabotage "one durable position for every encoding of a batch" commitlog/undo.go 's/w.encode(want, g, durable)/w.encode(want, g, w.Durable())/' TestBatchThatLacksOnlyZerosIsNotRefusedBesideASync ./commitlog
sabotage "the failure of an undo's sync reaching the one beside it" commitlog/undo.go '/w.undoSyncErr = err/d' TestSyncBesideAnUndosFailedSyncAcknowledgesNothing ./commitlog
