# The views.
sabotage "the sync of the views before the checkpoint" internal/view/writer.go 's/return w.file.Sync()/return nil/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the views' checksum test" internal/view/reader.go 's/; want != chunkSum(/; chunk == nil \&\& want != chunkSum(/' TestEveryByteFlipped
sabotage "the test that a cursor's record is alive" internal/view/viewset/messaging.go 's/row.Serial); !dead ||/row.Serial); !dead || dead ||/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "the index of dead letters" indexfile/indexfile.go 's/len(r.Headers) > 1/len(r.Headers) < 0/' TestCrashes ./internal/testkit/sim -crashes=30000
sabotage "a retired queue's next offset" consumequeue/directory.go 's/max(next, retired), err/max(next, retired*0), err/' TestCrashAtEveryStepOfErasingNames
sabotage "a purge's wait for queries" internal/view/merge.go 's/range c.replaced {/range c.replaced[:0] {/' TestMergeOfEverythingOutwaitsQueries ./internal/view
sabotage "the end of a search for one queue's schedule" internal/view/pending/search.go 's/if s.within != nil/if false \&\& s.within != nil/' TestASearchByQueueVisitsOnlyItsOwnEntries ./internal/view/pending
sabotage "the proof of a search among retired queues" internal/view/retired/search.go 's/from, to := max(index-1, 0), min/from, to := index, min/' TestAFlippedBitChangesNoAnswer ./internal/view/retired
