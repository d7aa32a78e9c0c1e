package importer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/testkit/shareddata"
)

// readArchive returns the files of each directory at the top of an archive in the shared data.
func readArchive(t *testing.T, name string) map[string]files {
	packed, err := os.ReadFile(shareddata.Path(t, name))
	check(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	all, archive := map[string]files{}, tar.NewReader(unpacked)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		if header.Typeflag != tar.TypeReg {
			continue
		}
		top, rest, _ := strings.Cut(path.Clean(header.Name), "/")
		if all[top] == nil {
			all[top] = files{}
		}
		all[top][rest], err = io.ReadAll(archive)
		check(t, err)
	}
}

func TestKafkaBrokersFixture(t *testing.T) {
	brokers := readArchive(t, "kafka-brokers.tgz")
	if len(brokers) == 0 {
		t.Fatal("the archive is empty")
	}
	for name, source := range brokers {
		got := importTwice(t, newStore(t), OpenKafka, source.write(t)+"/kafka-logs")
		cursors := source["expected-cursors.jsonl"]
		wants := []string{fmt.Sprintf("imported=%d\n", bytes.Count(source["expected-messages.jsonl"], []byte("\n")))}
		for line := range bytes.Lines(cursors) {
			var c fixtureCursor
			check(t, json.Unmarshal(line, &c))
			wants = append(wants, fmt.Sprintf("%s on %s/%s at %d\n", c.Group, c.Topic, c.Queue, c.Offset))
		}
		expect(t, got, wants...)
		if strings.Count(got, " on ") != len(wants)-1 {
			t.Errorf("%s has other cursors than %s:\n%s", name, cursors, got)
		}
	}
}

type fixtureCursor struct {
	Group, Topic, Queue string
	Offset              int64
}

func TestRocketMQCasesFixture(t *testing.T) {
	sources := readArchive(t, "rocketmq-cases.tgz")
	for name, c := range map[string]struct {
		warnings int
		want     []string
	}{
		"compact": {0, []string{"profiles/0[0:v0 1:v1 2:v2 3:v3] next=4"}},
		"lmq1":    {1, []string{"imported=3", "light_queue=1"}},
		"lmq2":    {2, []string{"imported=5", "light_queue=2", "light_cursor=1", "billing on chat/0 at 3"}},
		"lmq3":    {0, []string{"billing on chat/0 at 3"}},
		"rdb":     {1, []string{"imported=5", "kept in RocksDB"}},
		"trans":   {2, []string{"imported=0", "uncommitted=1", "undelivered=1"}},
	} {
		got := importTwice(t, newStore(t), openRocketMQ, sources[name].write(t))
		if strings.Count(got, "warning:") != c.warnings {
			t.Errorf("%s should give %d warnings:\n%s", name, c.warnings, got)
		}
		expect(t, strings.ReplaceAll(got, "warning:", ""), c.want...)
	}
	s := newStore(t)
	expect(t, importTwice(t, s, openRocketMQ, sources["broker-a"].write(t)), "imported=5")
	for name, cursor := range map[string]string{"broker-b": "16", "broker-c": "103"} {
		dir := sources[name].write(t)
		expect(t, importTwice(t, s, openRocketMQ, dir), "error:", "another broker", "billing on orders/0 at 11")
		expect(t, importTwice(t, s, RocketMQ{QueuePrefix: name + "/"}.Open, dir),
			"imported=5", "billing on orders/"+name+"/0 at "+cursor)
	}
}
