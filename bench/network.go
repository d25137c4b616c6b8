package main

import (
	"errors"
	"os"
	"slices"
)

func network(w *world) ([]race, error) {
	dir, err := w.repository("small", 100)
	if err != nil {
		return nil, err
	}
	_, srt, err := installPeers()
	if err != nil {
		return nil, err
	}
	address, err := w.serveLoopback()
	if err != nil {
		return nil, err
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	settings := `{"network": {"allowedDomains": ["example.com", "*.example.org"], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`
	if err := errors.Join(os.WriteFile(w.dir+"/probe", self, 0o755), w.write(map[string]string{w.dir + "/srt.json": settings})); err != nil {
		return nil, err
	}
	w.env = append(slices.Clip(w.env), "TOKEN=dummy")
	client := []string{w.dir + "/probe", "-probe", address}
	confined := slices.Concat([]string{w.berth, "run", "--allow-host", address, "--"}, client)
	probes := map[string]*prober{}
	for name, argv := range map[string][]string{"berth": confined, "direct": client} {
		if probes[name], err = w.startProbe(dir, argv...); err != nil {
			return nil, err
		}
		w.later(probes[name].close)
	}
	both := func(line string) (entries []entry) {
		for _, name := range []string{"berth", "direct"} {
			entries = append(entries, entry{name, func() (float64, error) { return probes[name].ask(line) }})
		}
		return entries
	}
	holding := func(field string) []entry {
		return []entry{{"berth and its init", func() (float64, error) {
			p, err := w.startProbe(dir, confined...)
			if err != nil {
				return 0, err
			}
			var size float64
			if _, err = p.ask("hold"); err == nil {
				size, err = memory(p.cmd.Process.Pid, field, "probe")
			}
			return size, errors.Join(err, p.close())
		}}}
	}
	listed := w.command("with an allowlist", dir, w.berth, "run", "--allow-host", "example.com", "--allow-host", "*.example.org", "--", "true")
	return []race{{
		title: "true in a fresh sandbox", rounds: 200,
		entries: []entry{
			w.command("with no network", dir, w.berthRun("true")...), listed,
			w.command("with a secret", dir, w.berth, "run", "--secret", "TOKEN@example.com", "--", "true"),
		},
		margins: []ratio{{of: "with an allowlist", to: "with no network", atMost: 3}, {of: "with a secret", to: "with no network"}},
	}, {
		title: "the same against srt, with that allowlist", rounds: 20,
		entries: []entry{listed, w.command("srt", dir, srt, "--settings", w.dir+"/srt.json", "true")},
		ratios:  []ratio{{of: "srt", to: "with an allowlist", atLeast: 15}},
	}, {
		title: "a new connection to the host's loopback, and one byte there and back", rounds: 21, entries: both("connect"),
		margins: []ratio{{of: "berth", to: "direct", atMost: 1}},
	}, {
		title: "1 GiB over one connection", rounds: 11, entries: both("bulk"),
		ratios: []ratio{{of: "direct", to: "berth", atLeast: 0.5}},
	}, {
		title: "memory with 1,000 connections open", rounds: 5, unit: "MiB", atMost: 50, entries: holding(anonymous),
	}, {
		title: "the same with the program's file, once for each process", rounds: 5, unit: "MiB", entries: holding(resident),
	}}, nil
}
