# The table of queues, and the indexes' files.
sabotage "the doubt in a next offset from before a retirement" internal/view/queuetable/table.go 's/g.row(number).known = false/_ = g.row(number)/' TestRetirementOutranksTheMessagesThatAreLeft ./internal/view/viewset
sabotage "a load's test for a table that has forgotten" internal/view/queuetable/table.go 's/if t.version != version/if t.version < version/' TestLoadDoesNotUndoWhatCameWhileItRead ./internal/view/queuetable
sabotage "the doubt in a queue that a new generation lacks" internal/view/queuetable/table.go 's/q.known = t.complete/q.known = true/' TestNextOffsetsOutliveCheckpointsUntilTheTableIsFull ./internal/view/queuetable
sabotage "the removal of erased names from memory" internal/view/queuetable/table.go 's/case t.erasing || /case /' TestNamesLeaveAtTheCheckpointAfterARetirement ./internal/view/queuetable
sabotage "an old layer's own search" internal/view/queuetable/layer.go 's/l.layers-l.serial >= /l.layers-l.serial > 99*/' TestEachLayerKeepsItsValuesHoweverOldItIs ./internal/view/queuetable
sabotage "the check of a filter that refuses" internal/view/filter.go 's/return false, err$/return err == nil \&\& false, nil/' TestFlippedBitHidesNoKey ./internal/view
sabotage "the check of the slots that lack a key" internal/view/table.go 's/t.checkSlots(first, probes)/t.checkSlots(first, 0)/' TestFlippedBitHidesNoKey ./internal/view
sabotage "the doubt in the row that a head leads to" internal/view/join.go 's/low, high := int64(0), groups/low, high := min(group+1, groups), groups/' TestListingOfOneHead ./internal/view
sabotage "the bound on a merged file" internal/view/writer.go 's/w.err = errTooLarge/_ = errTooLarge/' TestMergeThatComesOutTooLargeIsDoneWithFewerFiles ./internal/view
sabotage "the doubt in a stub that follows a retirement" internal/view/queuetable/table.go 's/p = t.placeStub(/p = t.place(/' TestRetirementOutranksALaterStub ./internal/view/viewset
sabotage "a load's regard for a stub that came meanwhile" internal/view/queuetable/table.go 's/max(q.next, next)/next/' TestLoadDoesNotUndoAStubThatCameWhileItRead ./internal/view/queuetable
