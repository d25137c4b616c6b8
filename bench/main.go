// Command bench runs berth and its peers in turn and prints ratios.
//
//	go run ./bench [-only start,size,work] [-rounds N]
//
// It builds berth, installs the npm peers in the user's cache directory, and
// works in a home directory of its own. It needs git, npm, bwrap, and for srt,
// socat and rg.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

func main() {
	only := flag.String("only", "", "run only these `groups`, separated by commas")
	rounds := flag.Int("rounds", 0, "time each entry `N` times, instead of its group's default")
	flag.Parse()
	if err := run(*only, *rounds); err != nil {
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
				return fmt.Errorf("there is no group %q", name)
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
		races, err := g.races(w)
		if err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		for _, r := range races {
			if rounds > 0 {
				r.rounds = rounds
			}
			if err := r.run(w); err != nil {
				return fmt.Errorf("%s: %w", r.title, err)
			}
		}
	}
	return nil
}
