package chat

// Unit is that of the figure of a row of calls: the highest rate that a store sustains.
const Unit = "calls/s"

// MinMemoryBytes is the least limit that leaves a store any room beside the text and the ledger.
const MinMemoryBytes = 128 << 20

// MeanBurst is that of most rows.
const MeanBurst = 6

// A Size is how large a row is.
type Size struct {
	Conversations, Messages int
	MemoryBytes             int64 // zero is no limit
}

// Times returns a size that is so many times as large in every way.
func (s Size) Times(scale float64) Size {
	users := max(int(scale*float64(s.Conversations))/roomsPerUser, roomsPerUser+1)
	return Size{users * roomsPerUser, int(scale * float64(s.Messages)), int64(scale * float64(s.MemoryBytes))}
}

// The rows have these sizes by default. Five times the first two would be a server with a million conversations.
var (
	warmSize  = Size{Conversations: 200_000, Messages: 1_000_000}
	largeSize = Size{Conversations: 200_000, Messages: 10_000_000, MemoryBytes: (1 << 30) / 5}
	diskSize  = Size{Conversations: 100_000, Messages: 600_000}
)

// A Workload is one row of the comparison.
type Workload struct {
	Name string
	Size Size
	// MeanBurst is how many messages a conversation has, on average, before it falls silent.
	MeanBurst int
	// Envelope wraps each text in JSON.
	Envelope bool
	// NoCursors leaves the cursors out of the history.
	NoCursors bool
	// Compacted makes the row's figure the disk for a message once the store is compacted. It has no calls.
	Compacted bool
}

// Workloads lists the rows. The length of a burst is an assumption that decides much, so two rows have no bursts.
var Workloads = []Workload{
	{Name: "chat/warm", Size: warmSize, MeanBurst: MeanBurst},
	{Name: "chat/large", Size: largeSize, MeanBurst: MeanBurst},
	{Name: "chat/warm-json", Size: warmSize, MeanBurst: MeanBurst, Envelope: true},
	{Name: "chat/large-no-bursts", Size: largeSize, MeanBurst: 1},
	{Name: "disk/chat", Size: diskSize, MeanBurst: MeanBurst, NoCursors: true, Compacted: true},
	{Name: "disk/chat-no-bursts", Size: diskSize, MeanBurst: 1, NoCursors: true, Compacted: true},
}
