package metrics_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/metrics"
)

func ExampleNewCollector() {
	dir, err := os.MkdirTemp("", "braid")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // an example
	store, err := braid.Open(dir, braid.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close() //nolint:errcheck // an example

	// A server hands the registry to promhttp.HandlerFor.
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(store, metrics.Options{Interval: 5 * time.Minute}))

	if _, err := store.Queue("orders", "eu").Append(context.Background(), braid.Message{Body: []byte("placed")}); err != nil {
		log.Panic(err)
	}
	families, err := registry.Gather()
	if err != nil {
		log.Panic(err)
	}
	for _, family := range families {
		if family.GetName() == "braid_appended_messages_total" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetCounter().GetValue())
		}
	}
	// Output: braid_appended_messages_total 1
}
