// Command bench runs berth and its peers in turn and prints ratios.
//
//	go run ./bench [-only GROUP,...] [-rounds N]
//
// It builds berth, installs the npm peers in the user's cache directory, and
// works in a home directory of its own. It needs git, npm, bwrap, and for srt,
// socat and rg. The groups that start the test hosts need root.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

func main() {
	only := flag.String("only", "", "run only these `groups`, separated by commas: "+groupNames())
	rounds := flag.Int("rounds", 0, "time each entry `N` times, instead of its group's default")
	address := flag.String("probe", "", "be the network group's client of `ADDRESS`")
	flag.Parse()
	work := func() error { return run(*only, *rounds) }
	if *address != "" {
		work = func() error { return probe(*address) }
	}
	if err := work(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(only string, rounds int) error {
	chosen := groups
	if only != "" {
		chosen = nil
		for name := range strings.SplitSeq(only, ",") {
			i := slices.IndexFunc(groups, func(g group) bool { return g.name == name })
			if i < 0 {
				return fmt.Errorf("there is no group %q; there are %s", name, groupNames())
			}
			chosen = append(chosen, groups[i])
		}
	}
	w, err := newWorld()
	if err != nil {
		return err
	}
	defer w.remove()
	fmt.Println(w.describe())
	for _, g := range chosen {
		if err := g.run(w, rounds); err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
	}
	return nil
}
