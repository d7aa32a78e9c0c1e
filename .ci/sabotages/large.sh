# Large batches: their memory, and the heartbeats beside them.
replica=internal/cluster/replica
on_three=(TestALargeBatchTakesLittleMemoryAndKeepsNone ./cluster)
on_one=(TestALargeBatchAllocatesLittleForEachMessage ./tests/integration)
as_given=(TestALargeBatchIsStoredAsGivenHoweverOftenItIsWritten ./tests/integration)
sabotage "large: a batch's encoding of its earlier messages" internal/engine/command/builder.go 's/len(b.last.Records) >= keptRecords/false/' "${on_one[@]}"
sabotage "large: the decision in place" internal/engine/command/large.go 's/if c.decoded == nil ||/if true ||/' "${on_three[@]}"
sabotage "large: the reuse of a first decision's memory" internal/engine/command/large.go 's/if m == nil/if true/' "${on_one[@]}"
sabotage "large: a rehearsal that keeps no records" internal/engine/command/decide.go 's/b.rehearses && b.large != nil/false/' "${on_one[@]}"
sabotage "large: the write in parts" commitlog/writer.go 's/if g.bytes > keptBufferBytes/if false/' "${on_one[@]}"
sabotage "large: the copy before a timeline's record is inserted" internal/engine/command/large.go 's/\[:0:len(c.Records)\]/[:0]/' "${as_given[@]}"
sabotage "large: the strings that records share" internal/engine/command/codec.go 's/string(text) == string(last)/false/' TestScanAllocatesNothingForEachRecord ./internal/engine/command
sabotage "large: the data outside the protobuf" $replica/frames.go 's/if !hasLargeEntry(message)/if true/' "${on_three[@]}"
sabotage "large: the entry that stays in memory" internal/cluster/raftlog/raftlog.go 's/^\tl.held = e$//' "${on_three[@]}"
sabotage "large: the release of an applied entry" $replica/apply.go 's/a.log.Release(e.GetIndex())//' "${on_three[@]}"
sabotage "large: the release of decoded commands" internal/engine/command/command.go 's/len(c.Records) > keptRecords || c.decoded != nil/false/' "${on_three[@]}"
sabotage "large: the release of a superseded entry" internal/cluster/raftlog/records.go 's/index <= p.held.GetIndex()/false/' \
  TestALargeEntryIsReadFromMemoryUntilItIsReleasedOrSuperseded ./internal/cluster/raftlog
sabotage "large: a leader's keepalives" $replica/keepalive.go 's/kind = raftpb.MsgHeartbeat$//' TestALeaderSendsHeartbeatsWhileItSavesALargeEntry ./$replica
sabotage "large: the end of keepalives" $replica/keepalive.go 's/ && time.Now().Before(k.until)//' TestALeaderSendsHeartbeatsWhileItSavesALargeEntry ./$replica
sabotage "large: keepalives during a save" $replica/loop.go 's/m.expectStall(dataBytes(ready.Entries))//' TestAFollowerAnswersHeartbeatsWhileItSavesALargeEntry ./$replica
sabotage "large: keepalives during a copy" $replica/leader.go 's/m.expectStall(b.bytes())//' TestHeartbeatsDoNotWaitWhileALargeEntryIsCopiedOrRead ./$replica
sabotage "large: keepalives during a read" $replica/storage.go 's/s.m.expectStall(s.EntryBytes(low))//' TestHeartbeatsDoNotWaitWhileALargeEntryIsCopiedOrRead ./$replica
sabotage "large: no keepalives for small entries" $replica/keepalive.go 's/if bytes <= bundleBytes/if bytes == 0/' TestALeaderWhoseDiskFailsFallsSilentAtOnce ./$replica
sabotage "large: no keepalives after a failed save" $replica/loop.go 's/m.keepalives.Store(nil)//' TestALeaderWhoseDiskFailsFallsSilentAtOnce ./$replica
sabotage "large: applying without the node's lock" $replica/apply.go 's/^\tdefer a.forget(len(e.commands))/&; a.node.mu.Lock(); defer a.node.mu.Unlock()/' \
  TestALeaderKeepsItsTermWhileItAppliesALargeEntry ./$replica
sabotage "large: the empty probe" $replica/links.go 's/if !probing/if true/' TestALargeEntryIsSentOnceToAMemberThatIsBeingProbed ./$replica
sabotage "large: the longer wait" $replica/propose.go 's/n.config.timeoutFor(len(encoded))/n.config.Timeout/' TestALargeWriteWaitsLonger ./$replica
sabotage "large: the urgency of heartbeats" $replica/frames.go 's/Urgent: urgent}/Urgent: urgent \&\& false}/' TestOnlyHeartbeatsAndTheirAnswersOvertake ./$replica
sabotage "large: urgent frames between parts" internal/cluster/transport/link.go 's/return l.writeUrgent(w)/return nil/' TestAnUrgentFrameOvertakesALargeOne ./internal/cluster/transport
sabotage "large: room on a link behind one frame" internal/cluster/transport/link.go 's/min(f.bytes(), backlogBytes\/4)/f.bytes()/' TestOneLargeFrameDoesNotFillALink ./internal/cluster/transport
sabotage "the end of keepalives during a save" internal/cluster/replica/keepalive.go 's/if since.IsZero() {/if true {/' TestAProbedMemberNeitherKeepsAHungLeaderAliveNorFillsItsMemory ./internal/cluster/replica
sabotage "no probe during a long save" internal/cluster/replica/frames.go 's/if !m.wouldPileUp(message) {/if true {/' TestAProbedMemberNeitherKeepsAHungLeaderAliveNorFillsItsMemory ./internal/cluster/replica
