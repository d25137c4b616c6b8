package main

import "slices"

// The tiers.
const (
	namespaces = "namespaces"
	landlock   = "landlock"
)

type scenario struct {
	name string
	// run returns an error if it cannot go on. It reports other faults to the world.
	run func(*world) error
	// usesHosts is set if a share of its machines is in Docker or over SSH.
	usesHosts bool
	// smallDisks puts the state, the project and /tmp on file systems that it can fill.
	smallDisks bool
}

var scenarios = []scenario{
	{name: "commands", run: commands},
	{name: "machines", run: machines, usesHosts: true},
	{name: "kills", run: kills, usesHosts: true},
	{name: "drops", run: drops},
	{name: "disk", run: disk, smallDisks: true},
	{name: "descriptors", run: descriptors},
}

func scenarioNames() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

func scenarioNamed(name string) (scenario, bool) {
	i := slices.Index(scenarioNames(), name)
	return scenarios[max(i, 0)], i >= 0
}
