package metrics

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine/backupstatus"
)

// furnish gives a store something for every gauge.
func furnish(t *testing.T, s *braid.Store) {
	ctx := t.Context()
	check(t, s.Configure(ctx, "", map[string]string{"store.max.bytes": "1073741824"}))
	check(t, s.Configure(ctx, "state", map[string]string{"cleanup.policy": "compact"}))
	put(t, s, "state", "0", 10, "A", "B", "A", "B")
	put(t, s, "orders", "0", 10, "a", "b", "c", "d")
	put(t, s, "orders", "1", 10, "e", "f")
	check(t, s.Queue("orders", "0").DeleteBefore(ctx, 1))
	check(t, s.Queue("orders", "0").Cursor("billing").Commit(ctx, 1))
	check(t, s.Queue("orders", "1").Cursor("billing").Commit(ctx, 1))
	_, err := s.Queue("orders", "0").Append(ctx, braid.Message{Body: []byte("later")}, braid.DeliverAt(time.Unix(3e10, 0)))
	check(t, err)
	var b braid.Batch
	check(t, errors.Join(b.Append("orders", "0", braid.Message{}), b.Append("orders", "1", braid.Message{})))
	check(t, s.Prepare(ctx, "t1", &b, time.Hour))
}

func TestGaugesOfAWriterAndOfAReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		writer := open(t, dir, braid.Options{})
		furnish(t, writer)
		for _, s := range []*braid.Store{writer, open(t, dir, braid.Options{ReadOnly: true})} {
			got := scrape(t, watch(s, Options{}))
			stats, err := s.Stats(t.Context())
			check(t, err)
			usage, err := s.Usage(t.Context())
			check(t, err)
			own, orders, now := usage[0], usage[1], float64(time.Now().Unix())
			got.expect(t, values{
				"up": 1, "healthy": 1, "erasing": 0, "log_segments": 1, "size_limit_bytes": 1 << 30,
				"log_size_bytes":                  float64(stats.LogBytes),
				"log_written_position_bytes":      float64(stats.Written),
				"log_durable_position_bytes":      float64(stats.Durable),
				"log_checkpointed_position_bytes": float64(stats.Checkpointed),

				"topics": 2, "topic_queues/orders": 2, "topic_messages/orders": 5, "topic_dirty_ratio/state": 0.5,
				"topic_size_bytes/orders":        float64(orders.Bytes),
				"topic_reclaimable_bytes/orders": float64(orders.Bytes / 5),
				"internal_size_bytes":            float64(own.Bytes),

				"group_cursors/billing/orders": 2, "group_lag_messages/billing/orders": 4,
				"group_max_lag_messages/billing/orders": 3, "group_retrying_messages/billing/orders": 0,

				"scheduled_messages": 1, "scheduled_next_timestamp_seconds": 3e10,
				"open_transactions": 1, "prepared_messages": 2, "transaction_deadline_timestamp_seconds": now + 3600,
				"survey_success/groups": 1, "survey_timestamp_seconds/groups": now,
			}, "topic_dirty_ratio/orders", "topic_messages/", "group_cursors//")
			for _, v := range stats.Views {
				got.expect(t, values{"view_size_bytes/" + v.Name: float64(v.Bytes), "view_files/" + v.Name: float64(v.Files)})
			}
			if free := got["disk_available_bytes"]; runtime.GOOS == "linux" && (free <= 0 || free > got["disk_size_bytes"]) {
				t.Errorf("%v of %v bytes are available", free, got["disk_size_bytes"])
			}
			if s != writer {
				got.expect(t, nil, "append_duration_seconds", "appended_messages_total", "cache_hits_total")
			}
		}
	})
}

func TestCountsOfWritesAndCleaning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, s := t.Context(), open(t, t.TempDir(), braid.Options{})
		registry, q := watch(s, Options{}), s.Queue("t", "0")
		put(t, s, "t", "0", 1000, "a", "b", "c")
		put(t, s, "t", "0", 1000, "d")
		check(t, q.Cursor("g").Commit(ctx, 1))
		_, _ = q.Append(ctx, braid.Message{}, braid.ExpectNext(0))
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_, _ = q.Append(ended, braid.Message{})
		got := scrape(t, registry)
		got.expect(t, values{
			"appended_messages_total": 4, "append_duration_seconds": 2, "cleaner_reclaimed_bytes_total": 0,
			"write_errors_total/conflict": 1, "write_errors_total/canceled": 1, "write_errors_total/no_space": 0,
		}, "size_limit_bytes", "scheduled_next_timestamp_seconds")
		if got["sync_duration_seconds"] < 3 {
			t.Errorf("%v syncs for three durable writes", got["sync_duration_seconds"])
		}

		check(t, s.Configure(ctx, "t", map[string]string{"erase.on.delete": "true"}))
		check(t, q.DeleteBefore(ctx, braid.End))
		scrape(t, registry).expect(t, values{"erasing": 1})
		time.Sleep(time.Minute)
		got = scrape(t, registry)
		got.expect(t, values{"erasing": 0, "cleaner_errors_total": 0})
		if rounds, freed := got["cleaner_round_duration_seconds"], got["cleaner_reclaimed_bytes_total"]; rounds < 1 || freed < 3000 {
			t.Errorf("%v rounds freed %v bytes of four messages", rounds, freed)
		}
	})
}

func TestTimesAreInSeconds(t *testing.T) {
	a, registry := newActivity(), prometheus.NewRegistry()
	registry.MustRegister(a.parts()...)
	a.Wrote(250*time.Millisecond, 1, nil)
	a.Wrote(time.Second, 1, errors.Join(braid.ErrOutcomeUnknown, context.Canceled))
	a.Synced(500 * time.Millisecond)
	a.Cleaned(2*time.Second, braid.ErrNoSpace)
	scrape(t, registry).expect(t, values{
		"append_duration_seconds/sum": 0.25, "sync_duration_seconds/sum": 0.5, "cleaner_round_duration_seconds/sum": 2,
		"appended_messages_total": 1, "write_errors_total/outcome_unknown": 1, "cleaner_errors_total": 1,
	})
}

func TestAFailingHandlerShowsAsARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir(), braid.Options{})
		put(t, s, "t", "0", 1, "a", "b")
		go func() {
			_ = s.Topic("t").Consume(t.Context(), "g", braid.GroupOptions{}, func(context.Context, *braid.Delivery) error {
				return errors.New("not now")
			})
		}()
		synctest.Wait()
		scrape(t, watch(s, Options{})).expect(t, values{"group_retrying_messages/g/t": 1, "group_lag_messages/g/t": 2})
	})
}

func TestStoresShareARegistryAndClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		a, b := open(t, dir, braid.Options{}), open(t, t.TempDir(), braid.Options{})
		registry := prometheus.NewPedanticRegistry()
		for name, s := range map[string]*braid.Store{"a": a, "b": b, "reader": open(t, dir, braid.Options{ReadOnly: true})} {
			check(t, prometheus.WrapRegistererWith(prometheus.Labels{"store": name}, registry).Register(NewCollector(s, Options{})))
		}
		put(t, a, "t", "0", 1, "x")
		put(t, b, "t", "0", 1, "x", "y")
		scrape(t, registry).expect(t, values{"topic_messages/a/t": 1, "topic_messages/b/t": 2, "topic_messages/reader/t": 1})

		check(t, b.Close())
		scrape(t, registry).expect(t, values{"up/a": 1, "up/b": 0, "healthy/b": 0, "appended_messages_total/b": 2}, "topic_messages/b/t")
		scrape(t, watch(b, Options{})).expect(t, values{"up": 0})
	})
}

func TestABackupsLagAndLastErrorShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir, braid.Options{})
		registry := watch(s, Options{})
		scrape(t, registry).expect(t, values{"healthy": 1}, "backup_lag_seconds")
		put(t, s, "t", "0", 1, "x")
		failedAt := time.Now()
		status := backupstatus.Status{SentTo: commitlog.Origin, Failing: true, FailedAt: commitlog.StampOf(failedAt)}
		check(t, backupstatus.Save(vfs.OS{}, dir, status))
		time.Sleep(5 * time.Second)
		scrape(t, registry).expect(t, values{
			"healthy": 0, "backup_lag_seconds": 5, "backup_failing": 1, "backup_last_error_timestamp_seconds": float64(failedAt.Unix()),
		})
	})
}

func TestEveryMetricIsWellNamedAndInTheDocs(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, braid.Options{})
	furnish(t, s)
	check(t, backupstatus.Save(vfs.OS{}, dir, backupstatus.Status{FailedAt: 1}))
	registry := watch(s, Options{Wait: time.Hour})
	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}

	families, err := registry.Gather()
	check(t, err)
	page, err := os.ReadFile("../docs/metrics.md")
	check(t, err)
	var names []string
	rows := map[string][]string{} // by the metrics' type
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		series := family.GetName()
		if len(labels) > 0 {
			series += "{" + strings.Join(labels, ",") + "}"
		}
		kind := family.GetType().String()
		rows[kind] = append(rows[kind], fmt.Sprintf("| `%s` | %s |", series, strings.TrimSuffix(family.GetHelp(), ".")))
		names = append(names, family.GetName())
	}
	tableRow := regexp.MustCompile("(?m)^\\| `braid_.*")
	for kind, want := range rows {
		heading := "## " + kind[:1] + strings.ToLower(kind[1:]) + "s\n"
		_, section, _ := strings.Cut(string(page), heading)
		section, _, _ = strings.Cut(section, "\n## ")
		documented := tableRow.FindAllString(section, -1)
		slices.Sort(documented)
		slices.Sort(want)
		if !slices.Equal(documented, want) {
			t.Errorf("docs/metrics.md should have these rows under %s%s", heading, strings.Join(want, "\n"))
		}
	}
	for _, name := range regexp.MustCompile(`braid_\w+`).FindAllString(string(page), -1) {
		if !slices.Contains(names, strings.TrimSuffix(name, "_bucket")) {
			t.Errorf("docs/metrics.md names %s, which does not exist", name)
		}
	}
}
