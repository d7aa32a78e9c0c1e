package sim

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/testkit/decoded"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/view/settings"
)

// vocabulary has names that are prefixes of each other, and an empty key.
func vocabulary(random *rand.Rand) (v model.Vocabulary) {
	v.Topics = []string{"t", "t2"}
	v.Tags = []string{"", "red", "blue"}
	v.Queues = []commitlog.QueueName{"t\x00a", "t\x00a:b", "t2\x00a", "t2\x00é"}[:pick(random, 1, 3, 4)]
	v.Keys = [][]byte{[]byte("k"), {}, []byte("k\x00\xff"), []byte("alice"), []byte("bob")}[:pick(random, 1, 3, 5)]
	v.Groups = []string{"g", "g2"}
	return v
}

// token is what the body of each message starts with, and no other bytes hold.
func token(serial int) []byte { return fmt.Appendf(nil, "<body %d>", serial) }

func (s *Sim) message() commitlog.Record {
	s.serial++
	m := commitlog.Record{Kind: commitlog.KindMessage, Queue: pick(s.random, s.words.Queues...), Tag: pick(s.random, s.words.Tags...)}
	if !s.oneIn(12) {
		m.Key = pick(s.random, s.words.Keys...)
	}
	switch n := s.random.IntN(40); {
	case n < 4: // a tombstone
	case n == 4:
		m.Body = []byte{}
	case n == 5: // larger than a segment, and with whole pages of zeros
		m.Body = append(token(s.serial), make([]byte, s.random.IntN(2000))...)
	default:
		m.Body = append(token(s.serial), bytes.Repeat([]byte{byte(s.serial)}, s.random.IntN(60))...)
	}
	for s.oneIn(4) {
		m.LookupKeys = append(m.LookupKeys, pick(s.random, s.words.Keys...))
	}
	for s.oneIn(6) {
		m.Headers = append(m.Headers, commitlog.Header{Key: pick(s.random, "h", ""), Value: pick(s.random, nil, []byte{}, []byte("value"))})
	}
	if m.OwnTime = s.oneIn(2); m.OwnTime {
		m.Time = s.now().Add(time.Duration(s.random.IntN(2e9)-1e9) * pick[time.Duration](s.random, 1, 1000)).Time()
	}
	if m.OwnTime && s.oneIn(10) {
		m.Time = commitlog.TimeOf(time.Date(pick(s.random, 1, 1969, 1970, 9999), 1, 1, 0, 0, 0, s.random.IntN(2), time.UTC))
	}
	if s.expires && s.oneIn(4) {
		m.Expires = s.now().Add(pick(s.random, s.soon(), s.soon(), s.soon(), 0, -s.soon()))
	}
	return m
}

// Values of settings are given in milliseconds, against a clock that moves by seconds and minutes.
var choices = map[settings.ID][]settings.Value{
	settings.SegmentMs:              {60_000, 3_600_000},
	settings.IndexIntervalBytes:     {0, 150, 1 << 30},
	settings.MessageTimestampType:   {settings.CreateTime, settings.LogAppendTime},
	settings.CleanupPolicy:          {settings.Delete, settings.Compact, settings.Compact, settings.CompactDelete},
	settings.RetentionMs:            {settings.Unlimited, 0, 30_000, 600_000},
	settings.RetentionBytes:         {settings.Unlimited, 0, 800},
	settings.MinCleanableDirtyRatio: {0, 2e8},
	settings.MinCompactionLagMs:     {0, 5_000},
	settings.MaxCompactionLagMs:     {10_000},
	settings.DeleteRetentionMs:      {0, 0, 20_000},
	settings.DedupeWindowMs:         {0, 30_000, 3_600_000},
	settings.QueueIdleMs:            {1, 1_000, 30_000, 600_000},
	settings.EraseOnDelete:          {0, settings.True, settings.True},
}

var chosen = func() (ids []settings.ID) {
	for id := range choices {
		if id != settings.QueueIdleMs { // which only some runs have
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return append(ids, settings.CleanupPolicy, settings.CleanupPolicy, settings.CleanupPolicy,
		settings.DeleteRetentionMs, settings.EraseOnDelete)
}()

const day = 24 * time.Hour

// tick moves the clock: mostly a little forward, now and then by weeks or years, and now and then back.
func (s *Sim) tick() error {
	step := time.Duration(s.random.Int64N(int64(pick(s.random, time.Second, time.Minute, time.Hour))))
	if s.oneIn(12) {
		step = pick(s.random, 29*day, 31*day, 2*365*day)
	}
	if s.oneIn(5) {
		step = -step
	}
	s.clock.Add(int64(step))
	return nil
}

var wholeToken = regexp.MustCompile(`<body \d+>`)

// survivors returns the tokens of dead messages that some file still holds.
func (s *Sim) survivors(live *model.State) (found []string) {
	kept := slices.Clone(live.Messages)
	for _, m := range live.Scheduled {
		kept = append(kept, &m.Record)
	}
	for _, t := range live.Transactions {
		for i := range t.Records {
			kept = append(kept, &t.Records[i])
		}
	}
	for path, data := range s.disk.Files() {
		if strings.HasPrefix(path, s.backupDir()) {
			continue
		}
		if decoded.IsSorted(path) { // Its symbols may hold the start of a token that live messages share.
			data = slices.Concat(bytes.Join(wholeToken.FindAll(data, -1), nil), decoded.Records(path, data))
		}
		for _, after := range bytes.Split(data, []byte("<body "))[1:] {
			serial, _, _ := strings.Cut(string(after[:min(len(after), 12)]), ">")
			text := "<body " + serial + ">"
			if !slices.ContainsFunc(kept, func(m *commitlog.Record) bool { return bytes.HasPrefix(m.Body, []byte(text)) }) {
				found = append(found, path+" holds "+text)
			}
		}
	}
	return found
}
