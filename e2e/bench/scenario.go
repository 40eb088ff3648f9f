package main

import (
	"context"
	"slices"
)

// scenario is one experiment. It makes its own fleets and adds rows to the report.
type scenario struct {
	name string
	// method is printed below the table.
	method string
	run    func(context.Context, *bench) error
}

// scenarios run in this order, with those that leave the most objects behind last.
var scenarios = slices.Concat(cloudflareScenarios, ngrokScenarios, agentScenarios, gatewayScenarios, []scenario{
	ingressScenario,
	scaleOutScenario,
	sigtermScenario,
	upgradeScenario,
	sigkillScenario,
	hubWritesScenario,
	isolationScenario,
	churnScenario,
	dialOutScenario,
	clustersScenario,
	objectsScenario,
	tracingScenario,
	secretsScenario,
}, placeholderScenarios, []scenario{servicesScenario})

func scenarioNames() []string {
	names := make([]string, len(scenarios))
	for i, s := range scenarios {
		names[i] = s.name
	}
	return names
}
