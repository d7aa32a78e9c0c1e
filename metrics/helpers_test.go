package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, opts braid.Options) *braid.Store {
	t.Helper()
	s, err := braid.Open(dir, opts)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// watch registers a store's collector where it is checked against its own description.
func watch(s *braid.Store, opts Options) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(NewCollector(s, opts))
	return registry
}

// put writes one batch, with a message of some size for each key.
func put(t *testing.T, s *braid.Store, topic, queue string, bodyBytes int, keys ...string) {
	t.Helper()
	var b braid.Batch
	for _, key := range keys {
		check(t, b.Append(topic, queue, braid.Message{Key: []byte(key), Body: make([]byte, bodyBytes)}))
	}
	_, err := s.Write(t.Context(), &b)
	check(t, err)
}

// values are keyed by a name without its prefix and the labels' values: "group_cursors/billing/orders".
// That of a histogram is its count, and its sum is under "NAME/sum".
type values map[string]float64

func scrape(t *testing.T, from prometheus.Gatherer) values {
	t.Helper()
	families, err := from.Gather()
	check(t, err)
	got := values{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), prefix)
			for _, label := range m.GetLabel() {
				key += "/" + label.GetValue()
			}
			got[key] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
			if h := m.GetHistogram(); h != nil {
				got[key], got[key+"/sum"] = float64(h.GetSampleCount()), h.GetSampleSum()
			}
		}
	}
	return got
}

func (got values) expect(t *testing.T, want values, absent ...string) {
	t.Helper()
	for key, value := range want {
		if found, ok := got[key]; !ok || found != value {
			t.Errorf("%s is %v (present: %t), want %v", key, found, ok, value)
		}
	}
	for _, key := range absent {
		if value, ok := got[key]; ok {
			t.Errorf("%s is %v, want no such series", key, value)
		}
	}
}
