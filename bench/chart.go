package main

import (
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/braidlog/braid/bench/internal/chat"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
)

// The chart is a panel of bars for each row, each on a linear scale of its own. Sizes are in pixels.
const (
	chartColumns = 2
	chartMargin  = 20
	chartTop     = 72
	panelWidth   = 330
	panelHead    = 38
	panelGap     = 18
	nameWidth    = 64
	barWidth     = 180
	barPitch     = 18

	braidColour = "#0b63ce"
	peerColour  = "#8c96a3"
	boundColour = "#d9dde3"
)

func (r *runResults) saveChart(path string) error {
	if len(r.comparisons) == 0 {
		return errors.New("-chart: no row of the comparison was run")
	}
	if err := os.WriteFile(path, []byte(r.chart()), 0o666); err != nil {
		return fmt.Errorf("-chart: %w", err)
	}
	return nil
}

// chartRows returns the chat's rows if any was run, since they are the headline, and otherwise all.
func (r *runResults) chartRows() (_ []comparison, caption string) {
	rows := slices.DeleteFunc(slices.Clone(r.comparisons), func(row comparison) bool {
		return !slices.ContainsFunc(chat.Workloads, func(w chat.Workload) bool { return w.Name == row.name })
	})
	if len(rows) > 0 {
		return rows, fmt.Sprintf("A chat server's reads and durable writes: the highest rate with 99%% of calls under %d ms, "+
			"and the disk once compacted.", chat.LatencyLimit.Milliseconds())
	}
	return r.comparisons, fmt.Sprintf(
		"Medians of %d runs, and their range. Pale bars are bare loops. %s marks a turn that was cut short.",
		r.config.runs, partialFootnote)
}

func (r *runResults) chart() string {
	rows, caption := r.chartRows()
	var panels strings.Builder
	y := chartTop
	for line := range slices.Chunk(rows, chartColumns) {
		height := 0
		for i, row := range line {
			drawn, bottom := r.panel(row)
			fmt.Fprintf(&panels, "<g transform=\"translate(%d %d)\">\n%s</g>\n", chartMargin+i*panelWidth, y, drawn)
			height = max(height, bottom)
		}
		y += height + panelGap
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="11" fill="#1f2328">
<title>Braid beside other embedded stores</title>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
<text x="%[3]d" y="30" font-size="18" font-weight="bold">Braid beside other embedded stores</text>
<text x="%[3]d" y="50" fill="#59636e">%[4]s</text>
%[5]s</svg>
`, 2*chartMargin+chartColumns*panelWidth, y, chartMargin, caption, &panels)
}

// panel draws a row, and returns its height too.
func (r *runResults) panel(row comparison) (svg string, y int) {
	var b strings.Builder
	better, most := "more", math.SmallestNonzeroFloat64
	if harness.LessIsBetter(row.unit) {
		better = "less"
	}
	for _, e := range row.entries {
		for _, v := range e.samples {
			most = max(most, v)
		}
	}
	fmt.Fprintf(&b, "<text y=\"14\" font-size=\"13\" font-weight=\"bold\">%s</text>\n<text y=\"29\" fill=\"#59636e\">%s, %s is better</text>\n",
		html.EscapeString(row.name), html.EscapeString(row.unit), better)
	x := func(v float64) float64 { return nameWidth + v/most*barWidth }
	y = panelHead
	for i, e := range row.entries {
		c, colour := r.contenders[i], peerColour
		switch {
		case e.omitted:
			continue
		case c.Bound:
			colour = boundColour
		case c.Name == stores.BraidName:
			colour = braidColour
		}
		label, end := "n/a", x(0)
		if e.absent == "" {
			label, end = report.Abbreviate(e.samples.Median())+e.footnote(), x(slices.Max(e.samples))
			fmt.Fprintf(&b, `<rect x="%d" y="%d" width="%.1f" height="13" fill="%s"/><path d="M%.1f %d.5H%.1f" stroke="#1f2328"/>`,
				nameWidth, y, max(1, x(e.samples.Median())-nameWidth), colour, x(slices.Min(e.samples)), y+6, end)
		}
		fmt.Fprintf(&b, "<text y=\"%[1]d\">%[2]s</text><text x=\"%.1[3]f\" y=\"%[1]d\">%[4]s</text>\n", y+11,
			html.EscapeString(c.Name), end+5, label)
		y += barPitch
	}
	return b.String(), y
}
