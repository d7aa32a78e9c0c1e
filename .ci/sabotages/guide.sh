# The guide's backend.
sabotage "the guide's check that a sender is a member" examples/guide/send.go 's/b.MarkRead(/b.AdvanceCursor(/' TestTheCommandsOfTheGuidePrintWhatItShows ./examples/guide
sabotage "the guide's erasure of an account" examples/guide/account.go 's/store.Erase(/store.Sync(/' TestTheCommandsOfTheGuidePrintWhatItShows ./examples/guide
