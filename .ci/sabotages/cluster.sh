# A cluster, and metrics.
histories=(TestHistoriesUnderFaultsAreLinearizable ./tests/cluster -faults=24)
sabotage "a read's wait for what was committed" internal/cluster/replica/read.go 's/ && n.member.applied >= r.index//' "${histories[@]}"
sabotage "the leader's test that a bundle is new" internal/cluster/replica/leader.go 's/ || b.serial <= m.leader.lastSerial\[b.session\]//' "${histories[@]}"
sabotage "the unknown outcome of a write that has left" internal/cluster/replica/propose.go 's/return nil, outcomeUnknown(cause)/return nil, cause/' "${histories[@]}"
sabotage "a read's own round" internal/cluster/replica/read.go 's/r := n.nextRound$/r := n.nextRound; if n.currentRound != nil { r = n.currentRound }/' \
  TestAReadDoesNotJoinARoundThatIsUnderWay ./internal/cluster/replica
sabotage "the setting aside of a diverged log" internal/cluster/replica/install.go 's/if continued || err != nil/if true || continued/' TestADivergedLogIsSetAside ./cluster
sabotage "the comparison with a new leader's log" internal/cluster/replica/frames.go 's/if comesFromLeader(kind)/if false/' TestADivergedLogIsSetAside ./cluster
sabotage "the leader's time in an entry's identity" internal/cluster/replica/compare.go 's/\*id.At == \*other.At/true/' TestEntriesOfATermThatWasHeldTwiceAreToldApart ./internal/cluster/replica
sabotage "the refusal of a candidate that has diverged" internal/cluster/replica/vote.go 's/if !answer.Lacks ||/if true || answer.Lacks ||/' TestANodeThatHasDivergedDoesNotDeposeTheMajority ./cluster
sabotage "the setting aside of a Raft log" internal/cluster/replica/realign.go 's/d.Lacks && !d.stored/false/' TestADivergedLogIsSetAsideWhateverElseIsWrong ./cluster
sabotage "an erasure's report of what is set aside" internal/cluster/replica/scrub.go 's/if len(found) == 0/if true/' TestALogThatIsSetAsideIsReportedUntilItIsRemoved ./cluster
sabotage "the end of a history for its readers" internal/cluster/replica/install.go 's/^\t\t\tn.endHistory()//' TestThoseWhoReadALogThatIsSetAsideAreTold ./cluster
sabotage "a node's wait for descriptors" internal/cluster/replica/supervise.go 's/vfs.NoDescriptors(err) || //' TestANodeRecoversFromALackOfDescriptors ./cluster
sabotage "the leader's hold in an entry" internal/cluster/replica/apply.go 's/Order{Clock: e.clock, Trailer: applied/Order{Clock: command.ClockAt(e.clock.Now), Trailer: applied/' TestEveryNodeKeepsDedupeKeysAfterTheLeadersClockLeaps ./cluster
sabotage "the unit of the disk gauges" internal/base/vfs/space_linux.go 's/fs.Frsize/fs.Bsize/' TestBlocksAreCountedInFragments ./internal/base/vfs
sabotage "a candidate's test of a voter's uncommitted entries" internal/cluster/replica/vote.go 's/!has || conflicts/!has || conflicts \&\& false/' TestEntriesOfATermThatWasHeldTwiceAreToldApart ./internal/cluster/replica
sabotage "the setting aside of a log whose node has lost its Raft log while running" internal/cluster/replica/install.go 's/if continued || err != nil/if true || continued/' \
  TestANodeThatLosesItsRaftLogWhileRunningSetsADivergedLogAside ./cluster
sabotage "a leap's first reading in an entry" internal/cluster/replica/entry.go 's/e.clock.LeaptTo = commitlog.Stamp(r.Int())/r.Int()/' TestDedupeKeysFromAfterALeapExpireDuringTheHold ./cluster
