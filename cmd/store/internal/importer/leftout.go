package importer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/admin/ops"
)

// warnOfSkipped gives one warning, with its count, for each of some reasons that has come up.
func (s *sink) warnOfSkipped(reasons ...Reason) {
	for _, skip := range s.summary.Skipped {
		if slices.Contains(reasons, skip.Reason) {
			s.warnf("left out %s: %s", output.Counted(skip.Count, skip.Unit), skip.Text)
		}
	}
}

// skipSettings counts the topics that have been imported, none of which has its settings from the broker.
func (s *sink) skipSettings() {
	topics := map[string]bool{}
	for id := range s.queues {
		topics[id.topic] = true
	}
	if len(topics) == 0 {
		return
	}
	s.skip(skipSettings, int64(len(topics)))
	s.warnf(`the settings of topics are not imported, so nothing expires or is compacted until "store config" sets them`)
}

// stored describes a queue as the store has it now. It ends before its reserved offsets, which an import may fill.
func (s *sink) stored(ctx context.Context, id queueID) (braid.QueueInfo, error) {
	if s.store == nil {
		return braid.QueueInfo{}, nil
	}
	info, err := s.store.Queue(id.topic, id.queue).Info(ctx)
	return ops.Unreserved(info), err
}

// someOf lists the first few names, in order, and counts the rest.
func someOf(names []string) string {
	const most = 5
	names = slices.Sorted(slices.Values(names))
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
