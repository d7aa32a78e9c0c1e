package importer

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/braidlog/braid"
)

// checkpoints are what a broker last saved of its partitions' offsets.
type checkpoints struct {
	starts     map[queueID]int64 // of the logs that do not start with their first segment
	watermarks map[queueID]int64
	ends       map[queueID]int64 // each log has come at least this far
}

func readCheckpoints(to *sink, root string) (c checkpoints, err error) {
	startsPath := filepath.Join(root, "log-start-offset-checkpoint")
	if c.starts, err = readCheckpoint(startsPath); err != nil {
		return c, err
	}
	if _, err := os.Stat(startsPath); errors.Is(err, fs.ErrNotExist) {
		to.warnf("the log start offset is unknown without %s, so records that were deleted from a log's start may come back",
			startsPath)
	}
	if c.watermarks, err = readCheckpoint(filepath.Join(root, "replication-offset-checkpoint")); err != nil {
		to.warnf("the high watermarks are not known: %v", err)
	}
	flushed, err := readCheckpoint(filepath.Join(root, "recovery-point-offset-checkpoint"))
	if err != nil {
		to.warnf("the recovery points are not known: %v", err)
	}
	c.ends = map[queueID]int64{}
	for _, table := range []map[queueID]int64{c.starts, c.watermarks, flushed} {
		for id, offset := range table {
			c.ends[id] = max(c.ends[id], offset)
		}
	}
	return c, nil
}

// reportAbsent accounts for the partitions that the checkpoints list and that have no directory.
func (k *kafkaSource) reportAbsent(ctx context.Context, to *sink, saved checkpoints) error {
	for _, id := range slices.SortedFunc(maps.Keys(saved.ends), compareQueues) {
		dir := filepath.Join(k.root, id.topic+"-"+id.queue)
		switch end := saved.ends[id]; {
		case k.listed[id] || end == 0:
		case id.topic == offsetsTopic:
			to.skip(skipUnreadCommits, 1)
			to.warnf("%s is missing, so the groups that commit to it get no cursors", dir)
		case !slices.Contains(internalTopics, id.topic):
			if err := reportMissing(ctx, to, dir+" is missing", id, saved.starts[id], end); err != nil {
				return err
			}
		}
	}
	return nil
}

// reportMissing accounts for the offsets from..end-1, which a partition has had and the source lacks.
func reportMissing(ctx context.Context, to *sink, what string, id queueID, from, end int64) error {
	if from < end {
		to.skip(skipMissing, end-from)
		to.warnf("%s, and with it offsets %d to %d, which the broker's checkpoints show; appends skip them, "+
			"and an import from an intact replica fills them if it comes before any append", what, from, end-1)
	}
	return to.reserve(ctx, id, braid.Offset(end))
}

// readCheckpoint reads a log directory's table of an offset for each partition: a line with the
// version, one with the count, and then lines of "topic partition offset".
func readCheckpoint(path string) (map[queueID]int64, error) {
	content, err := readSmall(path)
	if err != nil {
		return nil, err
	}
	offsets := map[queueID]int64{}
	at, count := location{file: path}, uint64(0)
	for line := range strings.Lines(strings.TrimSpace(string(content))) {
		words := strings.Fields(line)
		at.line++
		wanted := 3
		if at.line <= 2 {
			wanted = 1
		}
		if len(words) != wanted {
			return nil, at.wrap(damagedf("the line has %d words, not %d", len(words), wanted))
		}
		switch n, err := strconv.ParseUint(words[wanted-1], 10, 62); {
		case err != nil:
			return nil, at.wrap(damagedf("%.40q is not a number", words[wanted-1]))
		case at.line == 1 && n != 0:
			return nil, at.wrap(unsupportedf("the checkpoint has version %d, and only 0 can be read", n))
		case at.line == 2:
			count = n
		case at.line > 2:
			offsets[queueID{words[0], words[1]}] = int64(n)
		}
	}
	if count != uint64(len(offsets)) {
		return nil, at.wrap(damagedf("the checkpoint lists %d partitions of %d", len(offsets), count))
	}
	return offsets, nil
}
