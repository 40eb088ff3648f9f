package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

type options struct {
	scenarios []scenario
	sizes     sizes
	withStock bool
	// output is the folder for logs and profiles, if they are kept.
	output  string
	profile bool
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	names := flags.String("scenarios", strings.Join(scenarioNames(), ","), "the scenarios to run")
	scale := flags.Float64("scale", 1, "shrink the numbers of clusters, objects and samples by this factor, such as 0.1")
	flags.BoolVar(&o.withStock, "stock", true, "also run the baseline, where there is one")
	flags.StringVar(&o.output, "output", "", "keep the replicas' logs in this folder")
	flags.BoolVar(&o.profile, "profile", false, "save Warren's CPU and heap profiles in the -output folder, at some cost to the figures")
	if err := flags.Parse(args); err != nil {
		return options{}, err
	}
	switch {
	case flags.NArg() > 0:
		return options{}, fmt.Errorf("unexpected argument %q; choose scenarios with -scenarios", flags.Arg(0))
	case !(*scale > 0 && *scale <= 1):
		return options{}, fmt.Errorf("-scale is %v; it must be above 0 and at most 1", *scale)
	case o.profile && o.output == "":
		return options{}, errors.New("-profile needs a folder; name one with -output")
	}
	o.sizes = scaledSizes(*scale)
	o.scenarios, err = chooseScenarios(strings.Split(*names, ","))
	return o, err
}

func chooseScenarios(names []string) ([]scenario, error) {
	for _, name := range names {
		if !slices.Contains(scenarioNames(), name) {
			return nil, fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(scenarioNames(), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !slices.Contains(names, s.name) }), nil
}

// sizes are the amounts of work. The targets are set for a scale of 1.
type sizes struct {
	scale float64

	clusters, fewClusters, manyClusters, passingClusters, deadClusters int
	fewObjects, manyObjects, secrets, samples                          int
	dialOutClusters                                                    int
	services, largeServices, floodWaits                                int
}

func scaledSizes(scale float64) sizes {
	// Four clusters are enough for four replicas to share, and for each way of being dead.
	const smallest = 4
	of := func(full float64) int { return max(smallest, int(math.Round(full*scale))) }
	return sizes{
		scale:    scale,
		clusters: of(30), fewClusters: of(100), manyClusters: of(1000), passingClusters: of(200), deadClusters: of(10),
		fewObjects: of(100), manyObjects: of(1000), secrets: of(10_000), samples: of(1500),
		services: of(20_000), largeServices: of(400), floodWaits: of(1000), dialOutClusters: of(200),
	}
}
