package archive

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/timeline"
)

// The kinds of key. A listing has bases before their pieces, so one that shows a base as complete shows its pieces.
const (
	basePrefix     = "base/"
	chunkPrefix    = "log/"
	piecePrefix    = "piece/"
	labelKey       = "store"
	completeSuffix = ".complete"
)

// maxPosition bounds the positions and sizes in keys and manifests, so that their sums do not overflow.
const maxPosition = 1 << 60

// A timelineName tells a timeline from all others of its store.
type timelineName struct {
	Number timeline.Number `json:"number"`
	ID     timeline.ID     `json:"id"`
}

func (t timelineName) String() string { return fmt.Sprintf("%d-%08x", t.Number, t.ID) }

// A point is the end of a batch, in the timeline of that batch. It stands for the whole history up to there.
type point struct {
	Timeline timelineName       `json:"timeline"`
	Position commitlog.Position `json:"position"`
}

func (p point) valid() bool {
	return p.Timeline.Number >= 0 && p.Position >= commitlog.Origin && p.Position < maxPosition
}

// A chunk is neighbouring batches of one timeline and one segment.
type chunk struct {
	from, to point
	// start is the position of its first record. That is past from if the log has rolled in between.
	start            commitlog.Position
	earliest, latest commitlog.Stamp // among its batches' stored times
	endsErasure      bool
}

func (c chunk) bytes() int64 { return int64(c.to.Position - c.start) }

func (c chunk) key() string {
	flags := 0
	if c.endsErasure {
		flags = 1
	}
	return fmt.Sprintf("%s%08x-%08x-%012x-%x-%x-%x-%x-%x-%x-%x", chunkPrefix,
		c.to.Timeline.Number, c.to.Timeline.ID, c.from.Position, c.start, c.to.Position,
		c.from.Timeline.Number, c.from.Timeline.ID, uint64(c.earliest), uint64(c.latest), flags)
}

func parseChunkKey(key string) (c chunk, ok bool) {
	n, ok := parseNumbers(key, chunkPrefix, 10)
	if !ok {
		return c, false
	}
	c = chunk{
		from: pointOf(n[5], n[6], n[2]), start: commitlog.Position(n[3]), to: pointOf(n[0], n[1], n[4]),
		earliest: commitlog.Stamp(n[7]), latest: commitlog.Stamp(n[8]), endsErasure: n[9] == 1,
	}
	const maxRolls = 16 // A log rolls twice without a record only as it leaves format 1.
	skipped := c.start - c.from.Position
	inOrder := c.from.valid() && c.to.valid() && skipped >= 0 && c.start < c.to.Position
	rolls := skipped%commitlog.SealedBytes == 0 && skipped <= maxRolls*commitlog.SealedBytes
	descends := c.from.Timeline == c.to.Timeline || c.from.Timeline.Number < c.to.Timeline.Number
	return c, inOrder && rolls && descends && c.key() == key
}

// A baseName is where in a history a base stands. The serial is random, and tells the bases at one point apart.
type baseName struct {
	point
	serial uint64
}

func (b baseName) key() string {
	return fmt.Sprintf("%s%08x-%08x-%012x-%016x", basePrefix, b.Timeline.Number, b.Timeline.ID, b.Position, b.serial)
}

func parseBaseKey(key string) (b baseName, ok bool) {
	n, ok := parseNumbers(key, basePrefix, 4)
	if !ok {
		return b, false
	}
	b = baseName{pointOf(n[0], n[1], n[2]), n[3]}
	return b, b.valid() && b.key() == key
}

// A piece is a stretch of one of a base's files.
type piece struct {
	Digest string `json:"digest"` // see local.pieceOf
	Bytes  int64  `json:"bytes"`
}

const digestBytes = 16

func (p piece) key() string { return fmt.Sprintf("%s%s-%x", piecePrefix, p.Digest, p.Bytes) }

func (p piece) valid() bool {
	digest, err := hex.DecodeString(p.Digest)
	return err == nil && len(digest) == digestBytes && p.Bytes > 0 && p.Bytes <= 1<<32
}

func parsePieceKey(key string) (p piece, ok bool) {
	digest, size, _ := strings.Cut(strings.TrimPrefix(key, piecePrefix), "-")
	bytes, err := strconv.ParseInt(size, 16, 64)
	p = piece{digest, bytes}
	return p, err == nil && p.valid() && p.key() == key
}

func pointOf(number, id, position uint64) point {
	return point{timelineName{timeline.Number(number), timeline.ID(id)}, commitlog.Position(position)}
}

// parseNumbers reads so many hexadecimal numbers from a key. The caller checks their spelling.
func parseNumbers(key, prefix string, count int) (numbers []uint64, ok bool) {
	rest, ok := strings.CutPrefix(key, prefix)
	if !ok {
		return nil, false
	}
	for field := range strings.SplitSeq(rest, "-") {
		n, err := strconv.ParseUint(field, 16, 64)
		if err != nil {
			return nil, false
		}
		numbers = append(numbers, n)
	}
	return numbers, len(numbers) == count
}
