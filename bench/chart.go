package main

import (
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/report"
	"github.com/braidlog/braid/bench/internal/stores"
)

// The chart is a panel of bars for each row, each on a linear scale of its own. Sizes are in pixels.
const (
	chartColumns = 3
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

func (r *runResults) chart() string {
	var panels strings.Builder
	y := chartTop
	for line := range slices.Chunk(r.comparisons, chartColumns) {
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
<text x="%[3]d" y="50" fill="#59636e">Bars are medians, and lines go from the least to the most; runs of each row: %[4]d. Pale bars are bare loops, with no index. %[5]s marks a turn that its time budget cut short.</text>
%[6]s</svg>
`, 2*chartMargin+chartColumns*panelWidth, y, chartMargin, r.config.runs, partialFootnote, &panels)
}

// panel draws a row, and returns its height too.
func (r *runResults) panel(row comparison) (svg string, y int) {
	var b strings.Builder
	better, most := "more", 0.0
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
		case c.Bound && e.absent != "":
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
