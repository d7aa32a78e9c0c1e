# The commands inbox, changes and keys, and expiry times in the store command.
sabotage "no end after a run that the limit has cut" cmd/store/internal/commands/changes.go 's/return page.CaughtUp, nil/return true, nil/' TestScripts/changes ./cmd/store
sabotage "changes going on past a page" cmd/store/internal/commands/changes.go 's/if page.CaughtUp || l.left == 0 {/if true {/' TestChangesGoOnPastAPage ./cmd/store
sabotage "the deletions in a topic's changes" cmd/store/internal/commands/changes.go '/braid.WithDeletions()/d' TestScripts/changes ./cmd/store
sabotage "the token of an inbox's next page" cmd/store/internal/commands/inbox.go '/row.Token = next/d' TestScripts/inbox ./cmd/store
sabotage "an import comparing expiry times" cmd/store/internal/importer/compare.go 's/case !a.ExpiresAt.Equal(b.ExpiresAt):/case false:/' TestScripts/expiry ./cmd/store
sabotage "a lifetime counted from the delivery" cmd/store/internal/commands/append.go 's/if e.DeliverAt.After(start) {/if false {/' TestScripts/expiry ./cmd/store
sabotage "the refusal of a lifetime of zero" cmd/store/internal/commands/append.go 's/err == nil && lifetime == 0/false/' TestScripts/expiry ./cmd/store
sabotage "a dump showing an expired message without a mark as dead" internal/maintenance/dump/state.go 's/if expired.Contains(r.Offset) {/if expired.Contains(-1) {/' TestAMessageExpiresWhileNoWriterRuns ./cmd/store
