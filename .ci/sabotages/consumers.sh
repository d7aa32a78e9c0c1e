# Consumers.
sabotage "the record of an attempt at a suspect" internal/engine/consumer/suspect.go 's/Retry: t.retry(attempt, causeUnfinished), //' TestMessageThatKillsTheProcessBecomesADeadLetter ./tests/integration
sabotage "taking back the count of a suspect that is not alone" internal/engine/consumer/suspect.go 's/_ = t.commit(nil, t.overlapped(), command.NoMessage)/_ = command.NoMessage/' TestSlowSuspectHoldsUpOthersForLongerAfterEachCrash ./tests/integration
sabotage "the waking of a queue by a deletion" internal/engine/consumer/group.go 's/g.wake(mark.Queue)//' TestRemovingTheFailingMessageEndsTheWait ./tests/integration
sabotage "the news of a reset to a loop" internal/engine/watch/watch.go 's/l.Reset()/_ = l/' TestResetUnderCursorFollowTakesEffectAtTheNextMessage ./tests/integration
sabotage "the recovery from an error's methods" internal/engine/consumer/attempt.go 's/defer func() { _ = recover() }()//' TestHostileFailuresAreFailedAttempts ./tests/integration
