# What an inbox's calls and a page of keys cost.
sabotage "passing over an inbox's quiet queues" internal/engine/query/inboxfeed.go 's/rescheduledAt) < f.next {/rescheduledAt) < 0 {/' TestAnInboxPaysNothingForOtherUsers ./internal/engine
sabotage "the end of a page of keys" internal/view/keyorder/listing.go 's/return left > 0, visit/return true, visit/' TestAPageOfKeysCostsTheSameAmongMany ./internal/engine
sabotage "an inbox's test for marks cleaned during a call" internal/engine/query/inboxfeed.go 's/if first.kind == Deleted && /if false \&\& /' TestAnInboxHearsOfDeletionsThatAreCleanedDuringASync ./internal/engine
