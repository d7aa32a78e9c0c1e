# The store command, and settings.
sabotage "the wait for a pipe's reader" cmd/store/internal/output/drain.go '/^func (d \*Drainer) awaitEmpty/a if true { return nil }' TestConsumeCommitsWhatItsReaderHasComeBackFrom ./cmd/store
sabotage "consume letting go of the writer's lock" cmd/store/internal/commands/consume.go 's/^const writerIdleTimeout = .*/const writerIdleTimeout = time.Hour/' TestConsumeMakesNoCursorInAQueueThatItsReaderHasDeleted ./cmd/store
sabotage "consume keeping another command's change of a cursor" internal/admin/ops/consume.go 's/ || at.Offset == braid.Start && emptied/ || emptied \&\& false/' TestConsumeMakesNoCursorInAQueueThatItsReaderHasDeleted ./cmd/store
sabotage "committing for a reader that took all and left" cmd/store/internal/output/drain.go 's/ && wasReadToEnd(d.pipe)/ \&\& false/' TestConsumeCommitsWhenItsReaderTakesAllAndLeaves ./cmd/store
sabotage "oldest first under a limit" cmd/store/internal/commands/consume.go 's/if k.left < math.MaxInt {/if false {/' TestConsumeWithALimitTakesTheOldestFirst ./cmd/store
sabotage "a retirement counting as a change of settings" internal/view/settings/view.go 's/last := s.retiredAt/last := s.retiredAt * 0/' TestUnsetTopicKnowsWhereItsRecordsLie ./internal/view/settings
sabotage "keeping a topic's row above an older one" internal/view/settings/erase.go 's/if oldest \&\& /if (oldest || true) \&\& /' TestMergeUncoversNoOlderRow ./internal/view/settings
sabotage "the refusal of a store's setting for a topic" internal/view/settings/change.go 's/.sharing == storeOnly/.sharing > storeOnly/' TestSettingsOfTheWholeStoreAreRefusedForATopic ./tests/integration
sabotage "the refusal to reset a group with only some cursors" internal/admin/ops/cursors.go 's/existing > 0 && missing > 0/false/' TestResetCountsACursorOnAQueueWithoutMessages ./internal/admin/ops
sabotage "the refusal of a reset beside consume" cmd/store/internal/consumelock/consumelock.go 's/if !free {/if !free \&\& false {/' TestAResetIsRefusedWhileConsumeHasTheCursor ./cmd/store
sabotage "the next offset on a queue's last message" cmd/store/internal/commands/read.go 's/previous.nextOffset = &end/_ = end/' TestScripts/import_next_offset ./cmd/store
sabotage "the owner of what consume makes under sudo" cmd/store/internal/consumelock/consumelock.go 's/vfs.OS{}.Create(path)/os.Create(path); _ = vfs.OS{}/' TestWhatRootsCommandsMakeBelongsToTheStoresOwner ./cmd/store
sabotage "the refusal of malformed UTF-16" cmd/store/internal/textinput/textinput.go 's/NewReader(text, unicode/NewReader(in, unicode/' TestDecodeRefuses ./cmd/store/internal/textinput
sabotage "leaving out RocketMQ's deleted topics" cmd/store/internal/importer/rockettopics.go 's/return t != nil && /return false \&\& /' TestRocketMQDeletedTopic ./cmd/store/internal/importer
sabotage "moving root's admin directory aside" internal/admin/socket/directory_unix.go 's/return removeOthers(path)/return err/' TestRootsDirectoryDoesNotKeepTheOwnerFromListening ./admin
sabotage "the bound on an object's escapes" cmd/store/internal/msgjson/split.go 's/+size > maxTextBytes/+size > 9*maxTextBytes/' TestTheLargestMessageComesBackAndMoreEscapesTakeNoMoreMemory ./cmd/store/internal/msgjson
sabotage "reading on past a compacted queue's end" cmd/store/internal/commands/read.go 's/stop, err = r.extendedEnd/_, err = r.extendedEnd/' TestReadMissesNoKeyThatIsCompactedMeanwhile ./cmd/store
sabotage "the end of a reading that compaction keeps overtaking" cmd/store/internal/commands/read.go 's/nth > maxExtensions/false/' TestReadEndsThoughCompactionKeepsOvertakingIt ./cmd/store
sabotage "sudo giving files to the log's owner" internal/base/vfs/owner_unix.go 's/log.uid <= 0 ||/true ||/' TestRootLeavesAStoreInItsOwnDirectoryToTheUser ./tests/integration
sabotage "sudo taking no owner from a stranger's link" internal/base/vfs/owner_unix.go 's/ || !log.trusts(entry)//' TestAStrangersLinkNamesNoOwner ./internal/base/vfs
sabotage "sudo changing no mode behind a stranger's link" internal/base/vfs/access_unix.go 's/if !p.trusts(link)/if false/' TestProtectLeavesTheDirectoryBehindAStrangersLink ./internal/base/vfs
sabotage "sudo emptying no file behind a link" internal/base/vfs/access_unix.go 's/os.O_TRUNC|syscall.O_NOFOLLOW/os.O_TRUNC/' TestCreateFollowsNoLink ./internal/base/vfs
sabotage "root's backup ignoring a planted log" internal/base/vfs/owner_unix.go 's/; !inUse || err/; false \&\& !inUse || err/' TestRootsBackupDoesNotGoToWhoeverHasMadeItsLogsDirectory ./tests/integration
