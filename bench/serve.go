package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/testhost"
)

// sdkClient does what each line of its input names, and prints the milliseconds.
const sdkClient = `const { Sandbox } = require("e2b"), crowd = [];
const used = async () => { const box = await Sandbox.create(); await box.commands.run("true"); return box; };
const jobs = {
	once: async () => (await used()).kill(),
	gather: async () => {
		let count = crowd.length;
		await Promise.all([1, 2, 3, 4].map(async () => {
			while (count++ < process.env.CROWD) {
				const box = await used();
				crowd.push(box);
				await box.files.write("a.txt", "text");
				for (let i = 0; i < 5; i++) await box.commands.run("cat a.txt");
			}
		}));
	},
	release: async () => { for (const box of crowd.splice(0)) await box.commands.run("cat a.txt"), await box.kill(); },
};
(async () => {
	for await (const line of require("readline").createInterface({ input: process.stdin })) {
		const began = performance.now();
		await jobs[line]();
		console.log(performance.now() - began);
	}
})()`

const sandboxCrowd = 200

// talker is a program that answers in lines.
type talker struct {
	in  io.Writer
	out *bufio.Reader
}

func (w *world) startTalker(env []string, argv ...string) (*talker, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = w.dir, slices.Concat(w.env, env)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	w.later(func() error {
		_, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() // it has done its part
		return nil
	})
	return &talker{in, bufio.NewReader(out)}, nil
}

func (t *talker) line() (string, error) {
	line, err := t.out.ReadString('\n')
	return strings.TrimSpace(line), err
}

func (t *talker) time(job string) (float64, error) {
	fmt.Fprintln(t.in, job)
	line, err := t.line()
	if err != nil {
		return 0, fmt.Errorf("the SDK has failed at %q: %w", job, err)
	}
	return strconv.ParseFloat(line, 64)
}

func (t *talker) entry(name, job string) entry {
	return entry{name, func() (float64, error) { return t.time(job) }}
}

// startSDK uses a berth of its own at program, so that only its own processes share its pages.
func (w *world) startSDK(program string) (*talker, error) {
	peers, err := testhost.PeersDir()
	if err != nil {
		return nil, err
	}
	const key = "the-benchmark's-key"
	if err := errors.Join(
		exec.Command("npm", "install", "--silent", "--prefer-offline", "--no-audit", "--save-exact", "--prefix", peers, "e2b@"+testhost.E2BVersion).Run(),
		w.run(w.dir, "sh", "-c", `cp "$0" "$1" && sync "$1"`, w.berth, program), os.WriteFile(w.dir+"/key", []byte(key), 0o600),
	); err != nil {
		return nil, err
	}
	server, err := w.startTalker(nil, program, "serve", "--listen", "127.0.0.1:0", "--token-file", "key")
	if err != nil {
		return nil, err
	}
	url, err := server.line()
	if err != nil {
		return nil, fmt.Errorf("berth serve has not started: %w", err)
	}
	return w.startTalker([]string{
		"NODE_PATH=" + peers + "/node_modules", "E2B_API_URL=" + url, "E2B_SANDBOX_URL=" + url, "E2B_API_KEY=" + key, fmt.Sprint("CROWD=", sandboxCrowd),
	}, "node", "-e", sdkClient)
}

func sandboxes(w *world) ([]race, error) {
	engine, err := testhost.StartDocker()
	if err != nil {
		return nil, err
	}
	w.later(engine.Close)
	w.env = append(slices.Clip(w.env), "DOCKER_HOST="+engine.Host)
	program := w.dir + "/serving"
	sdk, err := w.startSDK(program)
	if err != nil {
		return nil, err
	}
	once := sdk.entry("create, a command and kill", "once")
	crowded := entry{"berth", func() (float64, error) {
		if _, err := sdk.time("gather"); err != nil {
			return 0, err
		}
		time.Sleep(2 * time.Second)
		mebibytes, err := privateMemory(program)
		_, releaseErr := sdk.time("release")
		return mebibytes / sandboxCrowd, errors.Join(err, releaseErr)
	}}
	return []race{{
		title: fmt.Sprint("private memory of each of ", sandboxCrowd, " sandboxes, with its share of the server"), rounds: 1, unit: "MiB", atMost: 10, entries: []entry{crowded},
	}, {
		title: "a sandbox through E2B's SDK", rounds: 50,
		entries: []entry{once, w.command("docker run --rm", w.dir, "docker", "run", "--rm", testhost.BaseImage, "true")},
		ratios:  []ratio{{of: "docker run --rm", to: once.name, atLeast: 5}},
	}}, nil
}
