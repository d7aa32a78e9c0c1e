# Carrying retired queues over by their digests.
sabotage "an export's retired queues" cmd/store/internal/exporter/exporter.go 's/x.writeSettings, x.writeRetired,/x.writeSettings,/' TestScripts/export_erased ./cmd/store
sabotage "an export's line for a retired queue with a cursor" cmd/store/internal/exporter/cursors.go 's/if c.Queue != last {/if false \&\& c.Queue != last {/' TestAnExportKeepsACursorOnAnErasedQueue ./cmd/store
sabotage "an imported retirement sparing the store's messages" cmd/store/internal/importer/exportretired.go '/delete(lacking.Next, digest)/d' TestScripts/export_erased ./cmd/store
sabotage "an imported retirement sparing a queue that has just come" cmd/store/internal/importer/exportretired.go 's/ && d.at == store.Applied()//' TestRetiredQueuesAfterAMessageDoNotKillIt ./cmd/store
sabotage "an imported retirement only once" internal/view/retired/transfer.go 's/if int64(next) > known {/if int64(next) >= known {/' TestAChainOfImportsFindsEachQueueAndNoOther ./internal/view/retired
sabotage "an imported retirement's key in the log" internal/view/retired/record.go 's/, Key: id.recordKey()}/}/' TestAnImportedRetirementLasts ./tests/integration
sabotage "an imported retirement after a restart" internal/view/retired/view.go 's/if a.len() > 0 {/if a.len() > 0 \&\& id == own {/' TestAnImportedRetirementLasts ./tests/integration
sabotage "an imported retirement in a restore to an earlier time" internal/view/retired/rewind.go '/delete(values, d)/d' TestRewindKillsNoMessageByAnImportedSet ./internal/view/retired
sabotage "an export's silence on the store's identity" cmd/store/internal/exporter/exporter.go 's/(digest\[:len(id)\])/(append(digest[:0], id[:]...))/' TestAnExportTellsStoresApartWithoutTheirIdentities ./cmd/store
sabotage "the refusal of an export beside background steps" cmd/store/internal/importer/jsonl.go 's/KindExport && !startsAsExport/KindExport \&\& false/' TestAnExportCannotFollowOtherMessages ./cmd/store
sabotage "bisection among uneven digests" internal/view/retired/search.go 's/if step < maxInterpolations {/if true {/' TestASearchAmongUnevenDigestsTakesFewSteps ./internal/view/retired
sabotage "the bound on imported sets" cmd/store/internal/importer/exportretired.go 's/if !hasRoom {/if false \&\& !hasRoom {/' TestAnImportRefusesRetiredQueuesUnderTooManyKeys ./cmd/store
sabotage "an imported set's silence on internal queues" internal/view/retired/view.go 's/if !id.appliesTo(queue) {/if false {/' TestAnImportedRetirementHidesNoHorizon ./internal/engine
sabotage "an import keeping the queue whose losses an inbox has to report" cmd/store/internal/importer/export.go 's/hasLost := lastDeath != 0/hasLost := false \&\& lastDeath != 0/' TestScripts/export_inbox ./cmd/store
sabotage "the same for losses by expiry that have no mark" cmd/store/internal/importer/export.go 's/|| unmarked.Messages > 0/|| false \&\& unmarked.Messages > 0/' TestScripts/export_inbox ./cmd/store
sabotage "the same for a queue that the source has retired" cmd/store/internal/importer/exportretired.go 's/if droppable \&\& info/if _ = droppable; info/' TestScripts/export_inbox ./cmd/store
