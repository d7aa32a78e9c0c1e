package importer

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/braidlog/braid/internal/base/errs"
)

var (
	partitionName = regexp.MustCompile(`^(.+)-(0|[1-9][0-9]{0,9})$`)
	leftoverName  = regexp.MustCompile(`^(.+)-([0-9]+)\.[^.]+-(?:delete|future|stray)$`)
	segmentName   = regexp.MustCompile(`^([0-9]{20})\.log(\.swap|\.cleaned|\.deleted|\.swap\.deleted)?$`)
	indexName     = regexp.MustCompile(`^([0-9]{20})\.(?:index|timeindex|txnindex)$`)

	internalTopics = []string{"__transaction_state", "__cluster_metadata", "__remote_log_metadata", shareGroupsTopic}
)

const shareGroupsTopic = "__share_group_state"

// A kafkaSource is a log directory, or one partition of it.
type kafkaSource struct {
	root       string // the log directory
	partitions []*partition
	commits    []*partition // of the offsets topic
	others     []skippedDirectory
	listed     map[queueID]bool // the partitions that have a directory under any name; nil if only one was asked for
}

type skippedDirectory struct {
	path string
	why  Reason
}

// OpenKafka lists a Kafka log directory, or the directory of one partition.
func OpenKafka(path string) (Source, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return segmentName.MatchString(e.Name()) }) {
		return openPartition(path)
	}
	k := &kafkaSource{root: path, listed: map[queueID]bool{}}
	isLogDir := false
	for _, entry := range entries {
		dir := filepath.Join(path, entry.Name())
		if !isDirectory(dir) {
			isLogDir = isLogDir || entry.Name() == "meta.properties"
			continue
		}
		isKafkas, err := k.add(dir, entry.Name())
		if err != nil {
			return nil, err
		}
		isLogDir = isLogDir || isKafkas
	}
	if !isLogDir {
		return nil, errs.Invalidf("%s holds no Kafka log: neither directories named TOPIC-PARTITION with segments in them, nor segments such as %020d.log", path, 0)
	}
	return k.recognized()
}

// add takes a directory of the log directory, and reports whether that shows it to be Kafka's.
func (k *kafkaSource) add(dir, name string) (isKafkas bool, err error) {
	if match := leftoverName.FindStringSubmatch(name); match != nil {
		k.listed[queueID{match[1], match[2]}] = true
		k.others = append(k.others, skippedDirectory{dir, skipLeftover})
		return false, nil
	}
	id, named := partitionOf(name)
	if !named {
		k.others = append(k.others, skippedDirectory{dir, skipForeign})
		return false, nil
	}
	k.listed[id] = true
	if slices.Contains(internalTopics, id.topic) {
		why := skipInternal
		if id.topic == shareGroupsTopic {
			why = skipShareGroups
		}
		k.others = append(k.others, skippedDirectory{dir, why})
		return true, nil
	}
	p, err := listPartition(dir, id)
	if err != nil {
		return false, err
	}
	if id.topic == offsetsTopic {
		k.commits = append(k.commits, p)
		return true, nil
	}
	k.partitions = append(k.partitions, p)
	return len(p.segments)+len(p.swaps) > 0, nil
}

// recognized returns the source, unless its segments are another program's files.
func (k *kafkaSource) recognized() (Source, error) {
	var all []*logFile
	for _, p := range k.partitions {
		all = append(append(all, p.segments...), p.swaps...)
	}
	if err := checkFormat(all, "a Kafka log", startsAsKafka); err != nil {
		return nil, err
	}
	return k, nil
}

func partitionOf(name string) (queueID, bool) {
	match := partitionName.FindStringSubmatch(name)
	if match == nil {
		return queueID{}, false
	}
	return queueID{match[1], match[2]}, true
}

// openPartition takes even one of Kafka's own topics, since it has been asked for by name.
func openPartition(dir string) (Source, error) {
	full, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	id, named := partitionOf(filepath.Base(full))
	if target, err := filepath.EvalSymlinks(full); !named && err == nil {
		full = target
		id, named = partitionOf(filepath.Base(full))
	}
	if !named {
		return nil, errs.Invalidf("%s holds segments, but its name does not say whose; a partition's directory is named TOPIC-PARTITION, such as orders-0", dir)
	}
	p, err := listPartition(dir, id)
	if err != nil {
		return nil, err
	}
	k := &kafkaSource{root: filepath.Dir(full), partitions: []*partition{p}}
	return k.recognized()
}

// listPartition sorts a partition's files as a broker does when it starts.
func listPartition(dir string, id queueID) (*partition, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	p := &partition{dir: dir, id: id, orphans: orphansIn(dir, entries)}
	firstCleaned := int64(math.MaxInt64)
	for _, entry := range entries { // by name, and so by offset
		match := segmentName.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		base, ok := numberIn(match[1])
		suffix := match[2]
		switch {
		case !ok:
			return nil, fmt.Errorf("%s: %w", filepath.Join(dir, entry.Name()), damagedf("the offset in the name is too large"))
		case suffix == ".cleaned":
			firstCleaned = min(firstCleaned, base) // it sorts before the swap of the same offset
			p.replaced++
			continue
		case strings.HasSuffix(suffix, ".deleted"), suffix == ".swap" && base >= firstCleaned:
			p.replaced++
			continue
		}
		f, err := statLog(dir, entry.Name(), base)
		switch {
		case err != nil:
			return nil, err
		case suffix == ".swap":
			p.swaps = append(p.swaps, f)
		default:
			p.segments = append(p.segments, f)
		}
	}
	return p, nil
}

// An orphan is an index file without its segment.
type orphan struct {
	path string
	base int64
}

// orphansIn counts a segment as there under any suffix, since a broker renames it before its indexes.
func orphansIn(dir string, entries []os.DirEntry) (orphans []orphan) {
	seen := map[string]bool{}
	for _, entry := range entries {
		if match := segmentName.FindStringSubmatch(entry.Name()); match != nil && match[2] != ".cleaned" {
			seen[match[1]] = true
		}
	}
	for _, entry := range entries {
		if match := indexName.FindStringSubmatch(entry.Name()); match != nil && !seen[match[1]] {
			seen[match[1]] = true
			if base, ok := numberIn(match[1]); ok {
				orphans = append(orphans, orphan{filepath.Join(dir, entry.Name()), base})
			}
		}
	}
	return orphans
}

// checkOrphans reports the segments of which only an index is left. It comes after the survey.
func (p *partition) checkOrphans(to *sink, start int64) error {
	for _, o := range p.orphans {
		after, _ := slices.BinarySearchFunc(p.segments, o.base, func(f *logFile, base int64) int {
			return cmp.Compare(f.base, base)
		})
		switch last := after == len(p.segments); {
		case after > 0 && p.segments[after-1].next > o.base: // merged into the one before
		case !last && p.segments[after].base <= start: // below the log start offset
		case after == 0 || last:
			to.warnf("%s: its segment, %020d.log, is missing, so any messages in that are left out", o.path, o.base)
		default:
			return fmt.Errorf("%s: %w", o.path, damagedf("its segment, %020d.log, is missing, and with it offsets %d to %d",
				o.base, o.base, p.segments[after].base-1))
		}
	}
	return nil
}

// finishSwaps puts each segment that the cleaner had completed in the place of those that it covers.
func (p *partition) finishSwaps(ctx context.Context) error {
	for _, swap := range p.swaps {
		var next int64
		err := swap.read(func(w *window) (err error) {
			var position int64
			if position, next, err = walkKafka(w, func(*kafkaBatch) error { return ctx.Err() }); isFlaw(err) {
				return w.at(position).wrap(damagedf("%w", err))
			}
			return err
		})
		if err != nil {
			return err
		}
		before := len(p.segments)
		p.segments = slices.DeleteFunc(p.segments, func(f *logFile) bool {
			return f.base == swap.base || swap.base < f.base && f.base < next
		})
		p.replaced += int64(before - len(p.segments))
		p.segments = append(p.segments, swap)
	}
	p.swaps = nil
	slices.SortFunc(p.segments, func(a, b *logFile) int { return cmp.Compare(a.base, b.base) })
	return nil
}

func (k *kafkaSource) feed(ctx context.Context, to *sink) error {
	saved, err := readCheckpoints(to, k.root)
	if err != nil {
		return err
	}
	k.reportOthers(to)
	r := &kafkaReader{to: to, meter: meter{to: to}, unpacker: unpacker{limit: blockBytes}}
	for _, p := range k.partitions {
		if err := p.finishSwaps(ctx); err != nil {
			return err
		}
		r.meter.total += sizeOf(p.segments)
	}
	for _, p := range k.commits {
		r.meter.total += sizeOf(p.segments)
	}
	for _, p := range k.partitions {
		if err := r.importAndReport(ctx, p, saved); err != nil {
			return err
		}
	}
	if k.listed != nil {
		if err := k.reportAbsent(ctx, to, saved); err != nil {
			return err
		}
	}
	for _, p := range k.commits {
		if err := r.importCommits(ctx, p, saved.ends[p.id]); err != nil {
			return err
		}
	}
	to.warnOfSkipped(skipOpenCommit, skipUnreadCommit, skipBadCursor, skipCursorElsewhere, skipCommitMetadata)
	to.skipSettings()
	return nil
}

// reportOthers accounts for the directories that are not imported.
func (k *kafkaSource) reportOthers(to *sink) {
	for _, directory := range k.others {
		to.skip(directory.why, 1)
		if directory.why == skipForeign {
			to.warnf("%s is left out, since it is not named TOPIC-PARTITION", directory.path)
		}
	}
	to.warnOfSkipped(skipLeftover, skipShareGroups)
}

// importAndReport imports a partition, and warns where it differs from what the checkpoints say.
func (r *kafkaReader) importAndReport(ctx context.Context, p *partition, saved checkpoints) error {
	stable, end, err := r.importPartition(ctx, p, saved.starts[p.id])
	if err != nil {
		return err
	}
	if start, known := saved.starts[p.id]; known && len(p.segments) > 0 && start < p.segments[0].base {
		r.to.warnf("%s: offsets %d to %d are left out, since no segment here has them; they are in tiered storage, or have just expired",
			p.dir, start, p.segments[0].base-1)
	}
	// The checkpoint lags behind a running broker, so stopping there would drop acknowledged messages.
	if watermark, known := saved.watermarks[p.id]; known && watermark < stable {
		r.to.warnf("%s: offsets %d to %d are imported, though they lie past the high watermark that was last saved and may not have been replicated",
			p.dir, watermark, stable-1)
	}
	if end >= saved.ends[p.id] {
		return nil
	}
	return reportMissing(ctx, r.to, p.dir+": the end of the log is missing", p.id, end, saved.ends[p.id])
}
