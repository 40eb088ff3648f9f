package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// Grafana's names for units.
const (
	count     = "short"
	seconds   = "s"
	perSecond = "ops"
	requests  = "reqps"
	ratio     = "percentunit"
	bytes     = "bytes"
	byteRate  = "Bps"
)

type form int

const (
	graph form = iota
	// figure is one number, and alarm one that is red above zero.
	figure
	alarm
	list
)

type panel struct {
	form                     form
	title, description, unit string
	query, legend            string
	links                    []link
}

func (p panel) builder(id uint32) cog.Builder[dashboard.Panel] {
	query := prometheus.NewDataqueryBuilder().RefId("A").Datasource(metricsSource).Expr(p.query).LegendFormat(p.legend)
	switch p.form {
	case graph:
		return timeseries.NewPanelBuilder().Id(id).Title(p.title).Description(p.description).Datasource(metricsSource).Unit(p.unit).DataLinks(p.links).
			Span(12).Height(8).Min(0).NoValue("None").
			Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
			WithTarget(query.Range().Exemplar(strings.HasPrefix(p.query, "histogram_quantile")))
	case list:
		return table.NewPanelBuilder().Id(id).Title(p.title).Description(p.description).Datasource(metricsSource).Unit(p.unit).DataLinks(p.links).
			Span(12).Height(8).NoValue("None").
			WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: map[string]map[string]bool{"excludeByName": {"Time": true}}}).
			WithTarget(query.Instant().Format(prometheus.PromQueryFormatTable))
	default:
		steps := []dashboard.Threshold{{Color: "green"}}
		if p.form == alarm {
			steps = append(steps, dashboard.Threshold{Value: new(1.0), Color: "red"})
		}
		built := stat.NewPanelBuilder().Id(id).Title(p.title).Description(p.description).Datasource(metricsSource).Unit(p.unit).DataLinks(p.links).
			Span(4).Height(4).ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
			Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps)).
			WithTarget(query.Instant())
		if p.legend != "" {
			built.TextMode(common.BigValueTextModeName)
		}
		if p.form == alarm {
			built.NoValue("0")
		}
		return built
	}
}

func rate(by, counter string) string {
	return fmt.Sprintf("sum by (%s) (rate(%s[$__rate_interval]))", by, counter)
}

func increase(by, counter string) string {
	return fmt.Sprintf("sum by (%s) (increase(%s[$__rate_interval]))", by, counter)
}

func p99(by, buckets string) string {
	return fmt.Sprintf("histogram_quantile(0.99, %s)", rate(strings.TrimSuffix("le, "+by, ", "), buckets))
}
