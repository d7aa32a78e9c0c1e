# Backup, restore and repair.
sabotage "the test of a backup's timeline" internal/maintenance/backup/backup.go 's/if !continuesFrom(/if false \&\& !continuesFrom(/' TestBackupKeepsTheOnlyCopyOfAnotherHistory ./tests/integration
sabotage "the refusal of a time at which a message was alive" internal/maintenance/backup/until.go 's/if l.Covers(next.Length) ||/if false \&\&/' TestRestoreUntilIsRefusedOnlyForMessagesThatWereAlive ./tests/integration
sabotage "the rewinding of a cursor whose commit is gone" internal/maintenance/backup/until.go 's/, p.rewindCursors())/)/' TestRestoreUntilNeverMovesACursorForward ./tests/integration
sabotage "repair's sorting of begin records" internal/maintenance/repair/messaging.go 's/return cmp.Compare(x.From, y.From)/return cmp.Compare(0, 0)/' TestRepairKeepsATransactionThatADeletionHasReached ./tests/integration
sabotage "a restore's search past a clock that was ahead" internal/maintenance/backup/boundary.go 's/if at <= b.until && at >= b.nearest {/if b.length == 0 \&\& at <= b.until {/' TestRestoreUntilSeesPastAClockThatWasAhead ./tests/integration
sabotage "the refusal of a time that a wrong clock leaves open" internal/maintenance/backup/boundary.go 's/if b.ambiguous(/if false \&\& b.ambiguous(/' TestRestoreUntilRefusesATimeThatAWrongClockLeavesOpen ./tests/integration
sabotage "a copy's hold" internal/maintenance/backup/hold.go 's/if !state.MayHold(/if true || !state.MayHold(/' TestBackupAndRestoreKeepAHold ./tests/integration
sabotage "a backup's discounting of a seal" internal/maintenance/backup/backup.go 's/if n.last.End() > written {/if n.last.End() > max(written, j.source.End) {/' TestBackupDoesNotTakeASealForALostMessage ./tests/integration
sabotage "the ends of lifetimes in a restore's search" internal/maintenance/backup/boundary.go 's/removed := endsOf(lifetimes)/removed := endsOf(nil)/' TestRestoreUntilFindsTheTimesWhenAWorkQueueWasEmpty ./tests/integration
sabotage "lengths, not times, deciding what was alive" internal/maintenance/backup/until.go 's/if l.Covers(next.Length) ||/if l.From.At <= next.At \&\& next.At < l.To.At ||/' TestRestoreUntilMissesNoMessageStoredWithTheClockAhead ./tests/integration
sabotage "the dropping of later lifetimes from a restored store" commitlog/copy.go 's/if life.From.Length <= until.Length {/if true {/' TestRestoredStoreKnowsNothingOfMessagesThatCameAndWentLater ./tests/integration
sabotage "ending at the write whose exact time is given" internal/maintenance/backup/boundary.go 's/ && b.nearest != b.until) {/) {/' TestRestoreUntilKeepsNoLaterWriteFromAClockThatWasBehind ./tests/integration
sabotage "the refusal of a time before a clock was set back" internal/maintenance/backup/boundary.go 's/if b.keepsEarlier && /if false \&\& /' TestRestoreUntilKeepsNoLaterWriteFromAClockThatWasBehind ./tests/integration
sabotage "the earliest time within joined lifetimes" commitlog/lifetimes.go '/l.From.At = min(/d' TestRestoreUntilIsRightOrRefusedWhateverTheClockAndTheCleanerDid ./tests/integration
sabotage "the latest time within joined lifetimes" commitlog/lifetimes.go '/l.Latest = max(l.latest/d' TestRestoreUntilIsRightOrRefusedWhateverTheClockAndTheCleanerDid ./tests/integration
