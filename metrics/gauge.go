package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const prefix = "braid_"

// A gauge is a metric whose values are made afresh for each report.
type gauge struct{ desc *prometheus.Desc }

func newGauge(name, help string, labels ...string) gauge {
	return gauge{prometheus.NewDesc(prefix+name, help, labels, nil)}
}

// of returns a sample. The store's names are UTF-8, so each is a valid label value.
func (g gauge) of(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, value, labels...)
}

func (g gauge) count(n int64, labels ...string) prometheus.Metric { return g.of(float64(n), labels...) }

func (g gauge) flag(on bool, labels ...string) prometheus.Metric {
	if on {
		return g.of(1, labels...)
	}
	return g.of(0, labels...)
}

// instant gives Unix seconds. Nanoseconds would overflow for a message that is due after 2262.
func (g gauge) instant(t time.Time, labels ...string) prometheus.Metric {
	return g.of(float64(t.UnixMilli())/1000, labels...)
}
