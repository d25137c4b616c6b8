package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// group is a set of races that share their fixtures.
type group struct {
	name  string
	races func(*world) ([]race, error)
}

var groups = slices.Concat(
	[]group{{"start", start}, {"size", size}, {"work", work}, {"sdk", sdk}, {"server", server}, {"machines", machines}, {"sync", syncs}, {"network", network}, {"mcp", mcpRaces}, {"desktop", desktops}, {"kubernetes", pods}, {"serve", sandboxes}},
	workspaceGroups, checkpointGroups, codeGroups)

func groupNames() string {
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	return strings.Join(names, ", ")
}

// run runs each race, for its own number of rounds if rounds is zero.
func (g group) run(w *world, rounds int) (err error) {
	defer func() { err = errors.Join(err, w.closeAll()) }()
	races, err := g.races(w)
	if err != nil {
		return err
	}
	for _, r := range races {
		if rounds > 0 {
			r.rounds = rounds
		}
		if err := r.run(); err != nil {
			return fmt.Errorf("%s: %w", r.title, err)
		}
	}
	return nil
}

func (w *world) berthRun(argv ...string) []string {
	return slices.Concat([]string{w.berth, "run", "--"}, argv)
}

func start(w *world) ([]race, error) {
	dir, err := w.repository("small", 100)
	if err != nil {
		return nil, err
	}
	codex, srt, err := installPeers()
	if err != nil {
		return nil, err
	}
	berth := w.command("berth", dir, w.berthRun("true")...)
	return []race{{
		title:  "true in a fresh sandbox",
		rounds: 200,
		entries: []entry{
			berth,
			w.command("bwrap", dir, "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true"),
			w.command("codex sandbox", dir, codex, "sandbox", "--", "true"),
			w.command("unconfined", dir, "true"),
		},
		ratios: []ratio{{of: "codex sandbox", to: "berth", atLeast: 4}, {of: "berth", to: "bwrap", atMost: 2}},
	}, {
		title:   "the same against srt",
		rounds:  20,
		entries: []entry{berth, w.command("srt", dir, srt, "true")},
		ratios:  []ratio{{of: "srt", to: "berth"}},
	}}, nil
}

func size(w *world) ([]race, error) {
	small, err := w.repository("small", 100)
	if err != nil {
		return nil, err
	}
	large, err := w.repository("large", 100_000)
	if err != nil {
		return nil, err
	}
	both := func(title string, atMost float64, argv ...string) race {
		return race{
			title:   title,
			rounds:  100,
			entries: []entry{w.command("100 files", small, w.berthRun(argv...)...), w.command("100,000 files", large, w.berthRun(argv...)...)},
			ratios:  []ratio{{of: "100,000 files", to: "100 files", atMost: atMost}},
		}
	}
	return []race{
		both("true in a repository", 1.5, "true"),
		both("a command that writes, after which the whole tree is searched", 0, "sh", "-c", "echo x >written"),
	}, nil
}

func work(w *world) ([]race, error) {
	dir, err := w.repository("small", 100)
	if err != nil {
		return nil, err
	}
	err = w.write(map[string]string{
		dir + "/go.mod":  "module app\n\ngo 1.21\n",
		dir + "/main.go": "package main\n\nimport (\n\t\"encoding/json\"\n\t\"os\"\n)\n\nfunc main() { json.NewEncoder(os.Stdout).Encode(1) }\n",
	})
	against := func(title string, rounds int, argv ...string) race {
		return race{
			title:   title,
			rounds:  rounds,
			entries: []entry{w.command("berth", dir, w.berthRun(argv...)...), w.command("unconfined", dir, argv...)},
			ratios:  []ratio{{of: "berth", to: "unconfined", atMost: 1.05}},
		}
	}
	const processes = 2000
	return []race{
		against("go build -a, of a program with its part of the standard library", 9, "go", "build", "-a", "-buildvcs=false", "-o", "app", "."),
		against("2,000 short processes", 21, "sh", "-c", fmt.Sprintf("i=0; while [ $i -lt %d ]; do /bin/true; i=$((i+1)); done", processes)),
	}, err
}
