# The chat example.
sabotage "the chat's check of a page's tokens" examples/chat/api.go 's/!known || err != nil/!known \&\& err != nil/' TestARestoredStoreRefusesWhatItHasLost ./examples/chat
sabotage "the chat's receipts that never move back" examples/chat/internal/chat/receipts.go 's/Body) >= next/Body) == next/' TestUnreadAndSeenBy ./examples/chat
sabotage "the chat's silence about a scheduled message" examples/chat/internal/chat/inbox.go 's/ || s.Name == lobby/ || true/' TestSendLater ./examples/chat
sabotage "the chat's search in current texts only" examples/chat/internal/chat/search.go 's/braid.LatestOnly(), //' TestSearch ./examples/chat
