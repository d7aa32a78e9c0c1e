package main

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/metrics"
)

// metricsOf serves a store's metrics to Prometheus.
func metricsOf(store *braid.Store) http.Handler {
	registry := prometheus.NewRegistry()
	// Each user is a group, and their names do not belong in a monitoring system.
	registry.MustRegister(metrics.NewCollector(store, metrics.Options{MaxGroups: -1}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
