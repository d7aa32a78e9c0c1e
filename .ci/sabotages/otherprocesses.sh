# Appending and consuming through the admin socket, and searching with get and read.
sabotage "the sync before a socket's acknowledgement" internal/admin/socket/protocol.go 's/return ok && o.SkipsSync()/return ok || o != nil/' TestAppendIsDurableBesideAnAsyncApplication ./cmd/store
sabotage "the last sync of an async append through the socket" cmd/store/internal/commands/appender.go 's/if !a.unsynced {/if true {/' TestAppendIsDurableBesideAnAsyncApplication ./cmd/store
sabotage "the bound on a request's payload" internal/admin/socket/server.go 's/ || req.PayloadBytes > maxPayloadBytes//' TestIdleAndStalledClientsHoldNobodyUp ./cmd/store
sabotage "the first instant of the year 1 through the socket" internal/admin/ops/append.go 's/.In(unnamedUTC)//' TestScripts/admin_append ./cmd/store
sabotage "consume keeping an application's move of a cursor" internal/admin/ops/consume.go 's/changed = append(changed, a.Queue)//' TestConsumeKeepsAnApplicationsMoveOfItsCursor ./cmd/store
sabotage "--grep before --last" cmd/store/internal/commands/read.go 's/if r.matches(&page\[i\]) {/if true {/' TestScripts/search ./cmd/store
