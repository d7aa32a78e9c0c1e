# Backup, restore and repair.
sabotage "the test of a backup's timeline" internal/maintenance/backup/backup.go 's/if !goesOnFrom(/if false \&\& !goesOnFrom(/' TestBackupKeepsTheOnlyCopyOfAnotherHistory ./tests/integration
sabotage "the refusal of a time at which a message was alive" internal/maintenance/backup/until.go 's/if l.Covers(next) {/if l.Covers(next) \&\& false {/' TestRestoreUntilIsRefusedOnlyForMessagesThatWereAlive ./tests/integration
sabotage "the rewinding of a cursor whose commit is gone" internal/maintenance/backup/until.go 's/, p.rewindCursors())/)/' TestRestoreUntilNeverMovesACursorForward ./tests/integration
sabotage "repair's sorting of begin records" internal/maintenance/repair/messaging.go 's/return cmp.Compare(a.From, b.From)/return cmp.Compare(0, 0)/' TestRepairKeepsATransactionThatADeletionHasReached ./tests/integration
