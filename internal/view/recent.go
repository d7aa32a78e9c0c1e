package view

// RecentSlots is how many keys a cache by RecentSlot holds.
const RecentSlots = 16

// RecentSlot returns a key's place in a small cache of the keys last used. Writers tend to go round a
// few queues whose names differ at the end, and telling those apart is cheaper than any hash. Keys
// that collide only miss the cache.
func RecentSlot(key string) uint {
	if key == "" {
		return 0
	}
	return (uint(len(key)) + uint(key[len(key)-1])) % RecentSlots
}
