package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// roles are what this program is when it is started under one of these names.
var roles = map[string]func() error{initRole: beInit, driverRole: beDriver, holderRole: beHolder}

// playRole returns only if this process has none.
func playRole() {
	if role := roles[os.Args[0]]; role != nil {
		exit(role())
	}
}

func exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "stress:", err)
		os.Exit(1)
	}
	syscall.Exit(0) // not os.Exit, in which the race detector waits for a second
}

func main() {
	playRole()
	var o options
	only := flag.String("only", strings.Join(scenarioNames(), ","), "run these `scenarios`")
	tiers := flag.String("tier", namespaces+","+landlock, "run in these `tiers`")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "repeat the choices of an earlier run")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the counts by `X`")
	flag.BoolVar(&o.hosts, "hosts", true, "use Docker and SSH too, if their test hosts can run")
	deadline := flag.Duration("deadline", time.Hour, "fail if the whole run takes longer")
	flag.Parse()
	if flag.NArg() > 0 {
		exit(fmt.Errorf("%q is not a flag; -only chooses scenarios", flag.Arg(0)))
	}
	o.scenarios, o.tiers = strings.Split(*only, ","), strings.Split(*tiers, ",")

	signal.Ignore(syscall.SIGPIPE) // so that it cleans up after `| head` too
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	ctx, cancel := context.WithTimeoutCause(ctx, *deadline, fmt.Errorf("the deadline of %v has passed", *deadline))
	err := run(ctx, o, os.Stdout)
	cancel()
	exit(err)
}
