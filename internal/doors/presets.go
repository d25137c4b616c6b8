package doors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/hostrule"
	"github.com/berth-sh/berth/internal/npmrc"
)

var listed = map[string][]string{
	"@github":    {"github.com", "github.com:22", "*.github.com", "*.githubusercontent.com"},
	"@anthropic": {"api.anthropic.com", "console.anthropic.com", "platform.claude.com", "claude.ai", "claude.com"},
	"@openai":    {"api.openai.com", "auth.openai.com", "chatgpt.com"},
}

// asked are the presets for registries, whose hosts only the user's own tool knows.
var asked = map[string]func(asker) (Plan, error){"@npm": askNpm, "@go": askGo, "@pip": askPip, "@apt": askApt}

func expand(ctx context.Context, hosts, tainted []string) (p Plan, err error) {
	plans, errs := make([]Plan, len(hosts)), make([]error, len(hosts))
	var asking sync.WaitGroup
	for i, host := range hosts {
		if ask := asked[host]; ask != nil {
			asking.Go(func() {
				if plans[i], errs[i] = ask(asker{ctx, tainted}); errs[i] == nil && len(plans[i].Hosts) == 0 {
					errs[i] = errors.New("your settings name no registry on the network")
				}
			})
		} else if plans[i].Hosts = listed[host]; plans[i].Hosts == nil {
			var r hostrule.Rule
			r, errs[i] = hostrule.Parse(host)
			plans[i].Hosts = []string{r.String()}
		}
	}
	asking.Wait()
	for i, more := range plans {
		if errs[i] != nil {
			return p, fmt.Errorf("--allow-host %s: %w", hosts[i], errs[i])
		}
		p = p.With(more)
	}
	return p, nil
}

// asker runs the user's tools where no agent has a say: in the root directory, and with
// no variable that leads into the project.
type asker struct {
	ctx     context.Context
	tainted []string
}

func (a asker) isTainted(path string) bool {
	loc := fspath.Resolve(path)
	return slices.ContainsFunc(append(loc.Links, loc.Path), func(path string) bool { return fspath.WithinAny(path, a.tainted) })
}

// underNpmRun reports whether the project's .npmrc is in the variables that start with "npm_".
func underNpmRun() bool { return os.Getenv("npm_lifecycle_event") != "" }

func (a asker) environ() (env, path []string) {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case name == "PATH":
			path = slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool { return !filepath.IsAbs(dir) || a.isTainted(dir) })
			env = append(env, "PATH="+strings.Join(path, ":"))
		case strings.HasPrefix(name, "npm_") && underNpmRun():
		case !slices.ContainsFunc(strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(":= \"'", c) }), func(word string) bool {
			return filepath.IsAbs(word) && a.isTainted(word)
		}):
			env = append(env, entry)
		}
	}
	return append(env, "GOTOOLCHAIN=local", "npm_config_update_notifier=false", "npm_config_logs_max=0"), path
}

func (a asker) ask(program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(a.ctx, 30*time.Second)
	defer cancel()
	env, path := a.environ()
	home, err := a.homeFor(program)
	if err != nil {
		return nil, err
	}
	env = append(env, "HOME="+home)
	for _, dir := range path {
		file, err := exec.LookPath(filepath.Join(dir, program))
		if err != nil || a.isTainted(file) {
			continue
		}
		cmd := exec.CommandContext(ctx, file, args...)
		cmd.Dir, cmd.Env, cmd.WaitDelay = "/", env, time.Second
		out, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("%s could not say where its registry is (%w%s); name the host instead", file, err, complaint(err))
		}
		return out, nil
	}
	return nil, fmt.Errorf("this asks %s where its registry is, and there is none in PATH outside the project; name the host instead", program)
}

// complaint returns the ends of what a tool that failed has said, without the passwords of URLs.
func complaint(err error) string {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok || len(exit.Stderr) == 0 {
		return ""
	}
	said := regexp.MustCompile(`://\S*@`).ReplaceAllString(strings.Join(strings.Fields(string(exit.Stderr)), " "), "://")
	const end = 150
	if runes := []rune(said); len(runes) > 2*end {
		said = string(runes[:end]) + " … " + string(runes[len(runes)-end:])
	}
	return ": " + said
}

// allow adds the host of a URL, and returns the URL without its user and password.
func (p *Plan) allow(address string) string {
	u, err := url.Parse(address)
	if scheme, rest, found := strings.Cut(address, "://"); err != nil && found {
		// Other tools take passwords that Go does not.
		address = scheme + "://" + rest[strings.LastIndexByte(rest, '@')+1:]
		u, err = url.Parse(address)
	}
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return address
	}
	if host, port, ok := hostrule.OfAuthority(u.Host); ok {
		*p = p.With(Plan{Hosts: []string{hostrule.For(host, port).String()}})
	}
	u.User = nil
	return u.String()
}

func askNpm(a asker) (p Plan, err error) {
	out, err := a.ask("npm", "config", "list", "--json")
	if err != nil {
		return p, err
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(out, &settings); err != nil {
		return p, fmt.Errorf("npm's answer: %w", err)
	}
	if settings["registry"] == nil { // as when its URL has a password
		return p, errors.New("npm does not show its registry; name the host instead")
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		var registry string
		if npmrc.IsRegistry(key) && json.Unmarshal(settings[key], &registry) == nil {
			registry = p.allow(registry)
			p.Npm = append(p.Npm, key+"="+registry)
		}
	}
	return p, nil
}

func askGo(a asker) (p Plan, err error) {
	out, err := a.ask("go", "env", "-json", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB")
	if err != nil {
		return p, err
	}
	var settings map[string]string
	if err := json.Unmarshal(out, &settings); err != nil {
		return p, fmt.Errorf("go's answer: %w", err)
	}
	withScheme := func(address string) string {
		if strings.ContainsAny(address, ".:/") && !strings.Contains(address, ":/") && !filepath.IsAbs(address) {
			return "https://" + address
		}
		return address
	}
	settings["GOPROXY"] = regexp.MustCompile(`[^,|]+`).ReplaceAllStringFunc(settings["GOPROXY"], func(proxy string) string {
		return p.allow(withScheme(strings.TrimSpace(proxy)))
	})
	// It is NAME, NAME+KEY, or that and a URL.
	if database := strings.Fields(settings["GOSUMDB"]); len(database) > 1 {
		settings["GOSUMDB"] = database[0] + " " + p.allow(database[1])
	} else if len(database) == 1 {
		name, _, _ := strings.Cut(database[0], "+")
		p.allow(withScheme(name))
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if settings[name] != "" {
			p.Env = append(p.Env, name+"="+settings[name])
		}
	}
	return p, nil
}

// pipQuestion prints pip's indexes. Its public one keeps the files on another host.
const pipQuestion = `
import json
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
o = create_command("install").parse_args([])[0]
public = any(PyPI.netloc in url for url in [o.index_url] + o.extra_index_urls)
print(json.dumps({"Index": [o.index_url], "Extra": o.extra_index_urls, "Trusted": o.trusted_hosts,
                  "Files": ["https://" + PyPI.file_storage_domain] if public else []}))
`

func askPip(a asker) (p Plan, err error) {
	out, err := a.ask("python3", "-E", "-c", pipQuestion)
	if err != nil {
		return p, err
	}
	var answer struct{ Index, Extra, Trusted, Files []string }
	if err := json.Unmarshal(out, &answer); err != nil {
		return p, fmt.Errorf("pip's answer: %w", err)
	}
	for _, list := range [][]string{answer.Index, answer.Extra, answer.Files} {
		for i, address := range list {
			list[i] = p.allow(address)
		}
	}
	for name, list := range map[string][]string{"PIP_INDEX_URL": answer.Index, "PIP_EXTRA_INDEX_URL": answer.Extra, "PIP_TRUSTED_HOST": answer.Trusted} {
		if len(list) > 0 {
			p.Env = append(p.Env, name+"="+strings.Join(list, " "))
		}
	}
	slices.Sort(p.Env)
	return p, nil
}

func askApt(a asker) (p Plan, err error) {
	out, err := a.ask("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
	for address := range strings.FieldsSeq(string(out)) {
		// A file may list the mirrors.
		if list, ok := strings.CutPrefix(address, "mirror+file:"); ok {
			mirrors, _ := fspath.ReadFile(filepath.Clean(list), 1<<20)
			for mirror := range strings.FieldsSeq(string(mirrors)) {
				p.allow(mirror)
			}
		}
		p.allow(strings.TrimPrefix(address, "mirror+"))
	}
	return p, err
}
