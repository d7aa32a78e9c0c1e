# The store command.
sabotage "the wait for a pipe's reader" cmd/store/consume.go 's/return k.drainer.drain()/_, err := k.drainer.out.Write(k.drainer.held); k.drainer.held = nil; return err/' TestConsumeIntoHeadCommitsNothing ./cmd/store
sabotage "oldest first under a limit" cmd/store/consume.go 's/if k.left < math.MaxInt {/if false {/' TestConsumeWithALimitTakesTheOldestFirst ./cmd/store
