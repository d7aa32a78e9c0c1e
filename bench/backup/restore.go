package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/s3backup"
)

// The rclone rows: as it comes, and as fast as it goes, with as many requests at a time as a restore.
var rcloneFlags = [][]string{nil, {"--transfers=8", "--ignore-checksum"}}

func (c *config) restoreTable(ctx context.Context) (table [][]string, met bool, _ error) {
	if !c.only.MatchString("restore") {
		return nil, true, nil
	}
	address := c.newAddress()
	messages, err := c.fill(ctx, address)
	if err != nil {
		return nil, false, err
	}
	bytes, err := uploadedTo(ctx, address)
	if err != nil {
		return nil, false, err
	}
	rate := func(d time.Duration) float64 { return float64(bytes) / (1 << 20) / d.Seconds() }
	var fetching, restoring report.Samples
	copying := make([]report.Samples, len(rcloneFlags))
	for range c.runs {
		for i, flags := range rcloneFlags {
			took, err := c.rclone(ctx, address, flags)
			if err != nil {
				return nil, false, err
			}
			copying[i] = append(copying[i], rate(took))
		}
		fetched, done, err := c.restore(ctx, address, messages)
		if err != nil {
			return nil, false, err
		}
		fetching = append(fetching, rate(fetched))
		restoring = append(restoring, rate(done))
	}
	table = [][]string{{fmt.Sprintf("%d MiB", bytes>>20), "MiB a second", "Ratio"}}
	add := func(name string, s report.Samples) {
		ratio := formatRatio(s.Median() / copying[0].Median())
		table = append(table, []string{name, fmt.Sprintf("%.0f", s.Median()), ratio})
	}
	for i, flags := range rcloneFlags {
		add(strings.TrimSpace("rclone copy "+strings.Join(flags, " ")), copying[i])
	}
	add("restore, until all is fetched", fetching)
	add("restore, until all is checked, synced and indexed", restoring)
	return table, fetching.Median() >= minFetchRatio*copying[0].Median(), nil
}

// fill backs up a log of the size to restore, in chunks.
func (c *config) fill(ctx context.Context, address string) (messages int64, err error) {
	dir := filepath.Join(c.dir, "store")
	s, err := braid.Open(dir, braid.Options{Async: true})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.Close(), os.RemoveAll(dir)) }()
	// Without sorting, the backup may come last and still find all of the plain log.
	if err := s.Configure(ctx, "", map[string]string{"log.cleaner.backoff.ms": "3600000"}); err != nil {
		return 0, err
	}
	if _, err := s3backup.Backup(ctx, dir, address, s3backup.Options{}); err != nil {
		return 0, err
	}
	pool, all := randomBytes(), queuesOf(s)
	for written := int64(0); written < c.restoreBytes; {
		for i, q := range all {
			if _, err := q.Append(ctx, braid.Message{Body: pool[i*bodyBytes:][:bodyBytes]}); err != nil {
				return 0, err
			}
		}
		messages += queues
		stats, err := s.Stats(ctx)
		if err != nil {
			return 0, err
		}
		written = int64(stats.Written)
	}
	_, err = s3backup.Backup(ctx, dir, address, s3backup.Options{})
	return messages, err
}

func (c *config) rclone(ctx context.Context, address string, flags []string) (time.Duration, error) {
	dir := filepath.Join(c.dir, "copy")
	args := []string{
		"copy", ":s3:" + strings.TrimPrefix(address, "s3://"), dir, "--config=" + os.DevNull,
		"--s3-provider=Other", "--s3-env-auth", "--s3-endpoint=" + os.Getenv("AWS_ENDPOINT_URL"),
	}
	began := time.Now()
	if out, err := exec.CommandContext(ctx, "rclone", append(args, flags...)...).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("rclone: %w: %s", err, out)
	}
	took := time.Since(began)
	return took, os.RemoveAll(dir)
}

// restore returns how long a restore has taken to fetch its last byte, and in all.
func (c *config) restore(ctx context.Context, address string, messages int64) (fetched, done time.Duration, err error) {
	dir := filepath.Join(c.dir, "restored")
	began := time.Now()
	progress := func(bytes, total int64) {
		if fetched == 0 && bytes == total { // The first pass is the fetching.
			fetched = time.Since(began)
		}
	}
	if _, err := s3backup.Restore(ctx, address, dir, time.Time{}, s3backup.Options{Progress: progress}); err != nil {
		return 0, 0, err
	}
	done = time.Since(began)
	s, err := braid.Open(dir, braid.Options{ReadOnly: true})
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, s.Close(), os.RemoveAll(dir)) }()
	for q, err := range s.Queues(ctx, "") {
		if err != nil {
			return 0, 0, err
		}
		messages -= q.Messages
	}
	if messages != 0 {
		return 0, 0, fmt.Errorf("the restored store lacks %d messages", messages)
	}
	return fetched, done, nil
}
