package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/base/vfs"
)

// These are read at every scrape.
var (
	up      = newGauge("up", "1 if the store is open and answers.")
	healthy = newGauge("healthy",
		"1 unless the store is closed, a write or a background step has failed, "+
			"damage was met, a diverged log is set aside, or the backup is failing or behind.")
	erasing    = newGauge("erasing", "1 while an erasure has been asked for and has not finished.")
	expiryHold = newGauge("expiry_hold_seconds", "How much longer nothing expires, since the clock has leapt forward.")

	written      = newGauge("log_written_position_bytes", "The end of the commit log.")
	durable      = newGauge("log_durable_position_bytes", "How far the commit log survives a power cut.")
	checkpointed = newGauge("log_checkpointed_position_bytes", "Where replay would start after a crash.")

	logSize    = newGauge("log_size_bytes", "Size of the commit log, without the space allocated ahead.")
	segments   = newGauge("log_segments", "Files of the commit log.")
	unsorted   = newGauge("log_unsorted_bytes", "Sealed files of the commit log that wait to be sorted by queue or merged.")
	viewSize   = newGauge("view_size_bytes", "Size of a view's files.", "view")
	viewFiles  = newGauge("view_files", "Files of a view.", "view")
	sizeLimit  = newGauge("size_limit_bytes", "The setting store.max.bytes, if it sets a limit.")
	diskSize   = newGauge("disk_size_bytes", "Size of the store's file system.")
	diskFree   = newGauge("disk_available_bytes", "Space on the store's file system that an ordinary user may take.")
	cachedSize = newGauge("cache_size_bytes", "What the record cache holds.")

	backupLag     = newGauge("backup_lag_seconds", "Age of the oldest write that the continuous backup lacks.")
	backupFailing = newGauge("backup_failing", "1 while the continuous backup is retrying a step.")
	backupFailure = newGauge("backup_last_error_timestamp_seconds",
		"When the continuous backup last failed, if it has.")

	stateGauges = []gauge{
		up, healthy, erasing, expiryHold, written, durable, checkpointed,
		logSize, segments, unsorted, viewSize, viewFiles, sizeLimit, diskSize, diskFree, cachedSize,
		backupLag, backupFailing, backupFailure,
	}
)

func stateOf(stats braid.Stats, sound bool) []prometheus.Metric {
	samples := []prometheus.Metric{
		up.of(1), healthy.flag(sound), erasing.flag(stats.Erasing), expiryHold.of(stats.ExpiryHold.Seconds()),
		written.of(float64(stats.Written)), durable.of(float64(stats.Durable)),
		checkpointed.of(float64(stats.Checkpointed)),
		logSize.count(stats.LogBytes), segments.of(float64(stats.Segments)), cachedSize.count(stats.CacheBytes),
		unsorted.count(stats.UnsortedBytes),
	}
	for _, v := range stats.Views {
		samples = append(samples, viewSize.count(v.Bytes, v.Name), viewFiles.of(float64(v.Files), v.Name))
	}
	return append(samples, backupOf(stats.Backup)...)
}

func backupOf(b *braid.BackupStats) []prometheus.Metric {
	if b == nil {
		return nil
	}
	samples := []prometheus.Metric{backupLag.of(b.Lag.Seconds()), backupFailing.flag(b.Failing)}
	if !b.LastErrorAt.IsZero() {
		samples = append(samples, backupFailure.instant(b.LastErrorAt))
	}
	return samples
}

func capOf(settings []braid.Setting) []prometheus.Metric {
	for _, s := range settings {
		if bytes, err := strconv.ParseInt(s.Value, 10, 64); s.Name == "store.max.bytes" && err == nil && bytes > 0 {
			return []prometheus.Metric{sizeLimit.count(bytes)}
		}
	}
	return nil
}

// diskOf returns the gauges of the directory's file system, or nothing if the system does not report them.
func diskOf(dir string) []prometheus.Metric {
	space, err := vfs.SpaceOf(dir)
	if err != nil {
		return nil
	}
	return []prometheus.Metric{diskSize.of(float64(space.Bytes)), diskFree.of(float64(space.FreeBytes))}
}
