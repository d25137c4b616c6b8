package pluginhost

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// programPrefix comes before a provider's name in that of its program.
const programPrefix = "berth-provider-"

// program is a plugin's file, as it was found and as it really is.
type program struct {
	named string
	fspath.Location
}

func isName(name string) bool {
	return name != "" && len(name) <= 64 && name[0] != '-' && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

func searched() []string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	if self, err := os.Executable(); err == nil {
		dirs = slices.Insert(dirs, 0, filepath.Dir(fspath.Resolve(self).Path))
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}

// find passes over a program in a workspace, so that planting one cannot even get in the way.
func find(name string, workspaces []string) (program, error) {
	if !isName(name) {
		return program{}, ErrAbsent
	}
	var refusal error
	for _, dir := range searched() {
		path := filepath.Join(dir, programPrefix+name)
		if _, err := exec.LookPath(path); err != nil {
			continue
		}
		p := program{path, fspath.Resolve(path)}
		err := p.outside(workspaces)
		if err == nil {
			return p, nil
		}
		refusal = cmp.Or(refusal, err)
	}
	return program{}, cmp.Or(refusal, ErrAbsent)
}

// Installed returns the names of the plugins that might be found.
func Installed() (names []string) {
	for _, dir := range searched() {
		entries, _ := fspath.Names(dir)
		for _, entry := range entries {
			if name, ok := strings.CutPrefix(entry, programPrefix); ok && isName(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// workspaceOf returns the one in which an agent could change what loc is, or "".
func workspaceOf(loc fspath.Location, workspaces []string) string {
	for _, dir := range workspaces {
		if fspath.Within(loc.Path, dir) || slices.ContainsFunc(loc.Links, func(link string) bool { return fspath.Within(link, dir) }) {
			return dir
		}
	}
	return ""
}

func (p program) outside(workspaces []string) error {
	if dir := workspaceOf(p.Location, workspaces); dir != "" {
		return provider.Errorf(provider.InvalidProvider, "berth does not run %s, since an agent in %s could have written it; install it elsewhere in PATH", p.named, dir)
	}
	return nil
}

// command is out of reach of Ctrl-C, after which berth still needs the worker to clean up.
func (p program) command(ctx context.Context, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.Path, args...)
	cmd.Args[0], cmd.Dir, cmd.Env, cmd.SysProcAttr = p.named, "/", env, &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

var passedVariables = strings.Fields(`HOME USER LOGNAME LANG LC_* TZ TMPDIR XDG_* SSL_CERT_FILE SSL_CERT_DIR
	HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy`)

// environ keeps the workspaces out of PATH, or a script's interpreter could come from a project's .venv.
func environ(more, workspaces []string) []string {
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || workspaceOf(fspath.Resolve(dir), workspaces) != ""
	})
	last := "PATH=" + cmp.Or(strings.Join(path, ":"), "/usr/bin:/bin")
	return policy.Policy{Env: slices.Concat(passedVariables, more, []string{last})}.Environ(os.Environ())
}
