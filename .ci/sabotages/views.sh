# The views.
sabotage "the sync of the views before the checkpoint" internal/view/writer.go 's/return w.file.Sync()/return nil/' TestCrashes
sabotage "the views' checksum test" internal/view/file.go 's/; want != chunkSum(/; chunk == nil \&\& want != chunkSum(/' TestEveryByteFlipped
sabotage "the test that a cursor's record is alive" internal/view/viewset/messaging.go 's/row.Serial); !dead ||/row.Serial); !dead || dead ||/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the zero time in local time" internal/limits/time.go 's/zone == time.UTC || zone == time.Local {/zone == time.Local { return true } else if zone == time.UTC {/' TestZeroTimeMeansNowAfterAConversion ./tests/integration
sabotage "the rebuild that lists old dead letters" indexfile/write.go 's/out.flags &^= flagDeadLetters/_ = out/' TestDeletionsReachWhatFormat1HasWritten ./tests/integration
sabotage "the index of dead letters" indexfile/indexfile.go 's/len(r.Headers) > 1/len(r.Headers) < 0/' TestCrashes
sabotage "a retired queue's next offset" consumequeue/directory.go 's/max(next, retired), err/max(next, retired*0), err/' TestCrashAtEveryStepOfErasingNames
sabotage "the doubt in a tail from before a retirement" consumequeue/consumequeue.go 's/v.retiredAt == 0 ||/v.retiredAt >= 0 ||/' TestRetirementOutranksTheMessagesThatAreLeft ./internal/view/viewset
sabotage "a retirement counting as a change of settings" internal/view/settings/view.go 's/last := s.retiredAt/last := s.retiredAt * 0/' TestUnsetTopicKnowsWhereItsRecordsLie ./internal/view/settings
sabotage "keeping a topic's row above an older one" internal/view/settings/erase.go 's/if oldest \&\& /if (oldest || true) \&\& /' TestMergeUncoversNoOlderRow ./internal/view/settings
sabotage "a purge's wait for queries" internal/view/merge.go 's/range replaced {/range replaced[:0] {/' TestMergeOfEverythingOutwaitsQueries ./internal/view
sabotage "the refusal of a store's setting for a topic" internal/view/settings/change.go 's/.level == storeOnly/.level > storeOnly/' TestSettingsOfTheWholeStoreAreRefusedForATopic ./tests/integration
