# Exporting a store, and importing that.
sabotage "the snapshot of an export" cmd/store/internal/exporter/exporter.go 's/engine.Open(snap.Config)/engine.Open(engine.Options[braid.Transaction]{ReadOnly: true}.Config(c.Dir))/' TestExportIsOfOneMomentBesideAWriter ./cmd/store
sabotage "an export's later passes over the joins" cmd/store/internal/exporter/cursors.go 's/o.done = o.done && len(o.picked) <= o.limit//' TestJoinsKeepTheirPlacesOverSeveralPasses ./cmd/store/internal/exporter
sabotage "an export's cursor that has gone back" cmd/store/internal/exporter/cursors.go '/row.Joined.From = min/d' TestScripts/export ./cmd/store
sabotage "no background step beside the import of an export" cmd/store/internal/commands/importstore.go 's/if !o.paused {/if true {/' TestImportOfAnExportCanStopAtAnyLine ./cmd/store
sabotage "an export's policies after its messages" cmd/store/internal/importer/exportsettings.go 's/if slices.Contains(layoutSettings, s.name) {/if true {/' TestImportOfAnExportCanStopAtAnyLine ./cmd/store
sabotage "an export's scheduled messages once" cmd/store/internal/importer/export.go 's/if present {/if present \&\& false {/' TestImportOfAnExportCanStopAtAnyLine ./cmd/store
sabotage "an export's defaults sparing other topics" cmd/store/internal/importer/exportsettings.go 's/otherTopic != "" &&/false \&\&/' TestScripts/export ./cmd/store
