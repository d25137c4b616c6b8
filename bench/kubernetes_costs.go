package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// gauge is one cost of a machine, found as the growth of a total.
type gauge struct {
	title, unit string
	total       func() (float64, error)
}

// idleFor is how long processor time is counted.
const idleFor = 20 * time.Second

func (c *cluster) gauges() []gauge {
	const mebibyte, inPods = 1 << 20, "/sys/fs/cgroup/%s/kubepods/%s"
	onNode := func(script string, unit float64) func() (float64, error) {
		return func() (n float64, _ error) {
			out, err := c.OnNode("sh", "-c", script)
			if err == nil {
				_, err = fmt.Sscan(out, &n)
			}
			return n / unit, err
		}
	}
	ownMemory := func(names string) func() (float64, error) {
		return onNode(`for p in $(pgrep -x '`+names+`'); do cat /proc/$p/status; done | awk '/^RssAnon/ { n += $2 } END { print n + 0 }'`, 1024)
	}
	busy := func(file string) func() (float64, error) {
		return onNode(fmt.Sprintf("a=$(cat %s); sleep %g; echo $(($(cat %[1]s) - a))", file, idleFor.Seconds()), idleFor.Seconds()*1e6)
	}
	return []gauge{
		{"in the pod, memory", "MiB", onNode("awk '$1 == \"total_rss\" { print $2 }' "+fmt.Sprintf(inPods, "memory", "memory.stat"), mebibyte)},
		{"in the pod, idle processor", "mCPU", busy(fmt.Sprintf(inPods, "cpuacct", "cpuacct.usage"))},
		{"on the node, disk", "MiB", onNode("du -skx /var/lib/kubelet/pods", 1024)},
		{"on the node, the runtime's memory", "MiB", ownMemory("containerd.*")},
		{"stored objects, as JSON", "KiB", func() (float64, error) {
			size := 0
			for _, path := range []string{"/apis/batch/v1/jobs", "/api/v1/pods", "/apis/networking.k8s.io/v1/networkpolicies"} {
				out, err := c.Run("get", "--raw", path)
				if size += len(out); err != nil {
					return 0, err
				}
			}
			return float64(size) / 1024, nil
		}},
		{"the caller's live memory", "MiB", func() (float64, error) {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return float64(stats.HeapAlloc+stats.StackInuse) / mebibyte, nil
		}},
		{"the plugin's memory", "MiB", func() (float64, error) {
			status, err := os.ReadFile(c.pluginProcess() + "/status")
			return float64(number(status, "RssAnon")) / 1024, err
		}},
		{"the plugin's descriptors", "", func() (float64, error) {
			open, err := os.ReadDir(c.pluginProcess() + "/fd")
			return float64(len(open)), err
		}},
	}
}

func (c *cluster) pluginProcess() string {
	programs, _ := filepath.Glob("/proc/[0-9]*/exe")
	for _, link := range programs {
		if target, _ := os.Readlink(link); target == c.dir+"/berth-provider-kubernetes" {
			return strings.TrimSuffix(link, "/exe")
		}
	}
	return "the plugin is not running"
}

// costs measures once, with a crowd that is connected and idle.
func (c *cluster) costs() (races []race) {
	gauges := append(c.gauges(), gauge{title: fmt.Sprint("acquiring ", crowd, " at once"), unit: "ms"})
	measured := sync.OnceValues(func() (each []float64, err error) {
		each = make([]float64, len(gauges))
		add := func(sign float64) {
			for i, g := range gauges[:len(gauges)-1] {
				total, failure := g.total()
				each[i], err = each[i]+sign*total/crowd, errors.Join(err, failure)
			}
		}
		add(-1)
		began := time.Now()
		release, failure := c.gather()
		if each[len(gauges)-1] = float64(time.Since(began).Milliseconds()) / crowd; failure != nil {
			return nil, failure
		}
		add(1)
		return each, errors.Join(err, release())
	})
	for i, g := range gauges {
		races = append(races, race{title: "for each machine: " + g.title, rounds: 1, unit: g.unit + " ", entries: []entry{{"berth", func() (float64, error) {
			each, err := measured()
			if err != nil {
				return 0, err
			}
			return each[i], nil
		}}}})
	}
	return races
}
