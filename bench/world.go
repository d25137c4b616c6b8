package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/testhost"
)

// world is where the races run.
type world struct {
	dir, home, berth string
	env              []string
	// closers end what the current group has started.
	closers []func() error
}

func newWorld() (*world, error) {
	dir, err := testhost.Scratch()
	if err != nil {
		return nil, err
	}
	w := &world{dir: dir, home: dir + "/home", berth: dir + "/berth"}
	w.env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH"), "HOME=" + w.home, "LANG=C.UTF-8"}
	if err := errors.Join(w.build("berth"), w.furnishHome(w.home)); err != nil {
		w.remove()
		return nil, err
	}
	return w, nil
}

// build puts one of berth's programs in the world's directory.
func (w *world) build(name string) error {
	build := exec.Command("go", "build", "-o", w.dir+"/"+name, "github.com/berth-sh/berth/cmd/"+name)
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return build.Run()
}

func (w *world) later(closer func() error) { w.closers = append(w.closers, closer) }

func (w *world) closeAll() (err error) {
	for _, closer := range slices.Backward(w.closers) {
		err = errors.Join(err, closer())
	}
	w.closers = nil
	return err
}

func (w *world) remove() { _ = fspath.RemoveTree(w.dir) }

// furnishHome makes a developer's home. Each credential to hide and each cache
// to overlay costs berth time, and costs the peers none.
func (w *world) furnishHome(home string) error {
	files := map[string]string{home + "/.gitconfig": "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"}
	for name := range strings.FieldsSeq(`.ssh/id .aws/credentials .gnupg/key .kube/config .docker/config.json .netrc .npmrc
		.config/gh/hosts.yml .codex/config.toml .claude/settings.json .bash_history
		.cache/pip/x .npm/_cacache/x .cargo/registry/x go/pkg/mod/x`) {
		files[home+"/"+name] = ""
	}
	for i := range 20 {
		files[fmt.Sprintf("%s/other%d/x", home, i)] = ""
		files[fmt.Sprintf("%s/.config/other%d/x", home, i)] = ""
	}
	return w.write(files)
}

func (w *world) write(files map[string]string) error {
	for path, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// repository returns a project with the given number of committed files, twenty
// to a directory, making it on first use.
func (w *world) repository(name string, count int) (string, error) {
	dir := w.home + "/src/" + name
	if fspath.Exists(dir) {
		return dir, nil
	}
	files := make(map[string]string, count)
	for i := range count {
		files[fmt.Sprintf("%s/a%d/b%d/c%d/file%d.txt", dir, i/4000, i/400%10, i/20%20, i)] = ""
	}
	if err := w.write(files); err != nil {
		return "", err
	}
	return dir, w.run(dir, "sh", "-c", "git init -q && git add . && git commit -qm files && sync -f .")
}

// run runs a command until it has ended and its output has been closed.
func (w *world) run(dir string, argv ...string) error {
	var output bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, w.env, &output, &output
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, output.Bytes())
	}
	return nil
}

// command returns an entry that times a command.
func (w *world) command(name, dir string, argv ...string) entry {
	return timed(name, func() error { return w.run(dir, argv...) })
}

func (w *world) describe() string {
	doctor := exec.Command(w.berth, "doctor")
	doctor.Env = w.env
	report, _ := doctor.Output()
	table, _, _ := strings.Cut(string(report), "\n\n")
	return fmt.Sprintf("%-12s %d\n%-12s %d\n%s", "processors", runtime.NumCPU(), "user", os.Geteuid(), strings.TrimSpace(table))
}

// installPeers returns the programs of the npm peers.
func installPeers() (codex, srt string, err error) {
	dir, err := testhost.PeersDir()
	if err != nil {
		return "", "", err
	}
	install := exec.Command("npm", "install", "--silent", "--prefer-offline", "--no-audit", "--prefix", dir,
		"@openai/codex@"+testhost.CodexVersion, "@anthropic-ai/sandbox-runtime@0.0.78")
	install.Stderr = os.Stderr
	if err := install.Run(); err != nil {
		return "", "", fmt.Errorf("npm install: %w", err)
	}
	codex, err = testhost.FindCodex()
	return codex, dir + "/node_modules/.bin/srt", err
}
