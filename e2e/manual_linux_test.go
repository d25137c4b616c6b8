package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/testhost"
)

// testedElsewhere are the pages whose commands build berth, and the tests of those.
var testedElsewhere = map[string]string{"install.md": "release", "benchmarks.md": "bench", "stress.md": "stress", "limits.md": "each parser's"}

// untilReady gives a server of berth's an interrupt once it has said its first line.
const untilReady = `
berth() {
	case "$*" in
	forward*|serve*|"exec-server --confine"*|"exec-server --on"*|*ws://*) ;;
	*) command berth "$@"; return ;;
	esac
	said=$(mktemp -u "$HOME/said.XXXXXX"); mkfifo "$said"
	env berth "$@" >"$said" 2>&1 &
	{ read -r line; kill $!; echo "$line" >&2; cat >&2; } <"$said"
	wait $! || [ $? = 143 ]
}
`

// standIns play the other programs that the manual names, inside the sandbox and out.
var standIns = map[string]string{
	"npm": `case "$*" in
		config*) echo '{"registry": "https://registry.test/"}' ;;
		start) exec python3 -m http.server 3000 ;;
		"run fix") echo fixed >>README.md ;;
		esac`,
	"claude": `git commit -q --allow-empty -m work`,
	"codex":  `case "$*" in *login*) read -r _ ;; esac`,
	"cargo":  ``, "gh": ``, "go": ``, "make": ``,
}

// The commands of each page run in order, as written but for the places that they name.
func TestTheManualsCommands(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range append(pages, "../README.md") {
		page, _ = filepath.Abs(page)
		blocks := regexp.MustCompile("(?s)```(sh|console)\n(.*?)```").FindAllStringSubmatch((&fixture{}).read(page), -1)
		if len(blocks) == 0 || testedElsewhere[filepath.Base(page)] != "" {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			h := host{kind: "namespaces", root: true, released: true}
			h.require(t)
			s := newSite(t, place{"local", h})
			s.furnishForManual()
			places := s.placesFor(s.read(page))
			for _, block := range blocks {
				script, output := block[2], ""
				if block[1] == "console" {
					script, output = splitTranscript(script)
				}
				r := s.exec("bash", "-euo", "pipefail", "-c", untilReady+"set -x\n"+places.Replace(script)+"\nwait").ok()
				if output != "" && !strings.Contains(output, "…") {
					r.prints(strings.TrimSpace(output))
				}
				s.sh("for m in $(berth ls | awk 'NR > 1 && $1 != \"box\" { print $1 }'); do berth rm --discard $m; done").ok()
			}
		})
	}
}

func splitTranscript(text string) (script, output string) {
	for line := range strings.Lines(text) {
		if command, typed := strings.CutPrefix(line, "$ "); typed {
			script += command
		} else {
			output += line
		}
	}
	return script, output
}

// furnishForManual makes the project and the user that the pages take for granted.
func (s *site) furnishForManual() {
	s.need("python3", "curl", "node", "ssh-agent")
	for name, script := range standIns {
		s.write(s.dir+"/bin/"+name, "#!/bin/sh\n"+script+"\n")
	}
	s.env[0] = strings.Replace(s.env[0], "PATH=", "PATH="+s.dir+"/bin:", 1)
	for _, name := range []string{"GH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "E2B_API_KEY"} {
		s.env = append(s.env, name+"="+secret)
	}
	for _, name := range []string{"README.md", "dist/app.js", "log.txt", "berth.toml", "../out/kept"} {
		s.write(name, "")
	}
	s.sh("git add . && git commit -qm first && git init -q --bare .git/origin && git remote add origin .git/origin && git push -qu origin main").ok()
	agent := s.start("sh", "-c", "exec ssh-agent -D -a "+s.home+"/agent.sock")
	agent.line()
	s.env = append(s.env, "SSH_AUTH_SOCK="+s.home+"/agent.sock")
}

// placesFor starts the hosts that a page needs, and leads its commands there.
func (s *site) placesFor(page string) *strings.Replacer {
	web := freePort(s.fixture)
	s.write(s.dir+"/bin/npm", strings.ReplaceAll(s.read(s.dir+"/bin/npm"), "3000", web))
	pairs := []string{
		"3000", web, "8000", freePort(s.fixture), "4500", freePort(s.fixture), "berth serve", "berth serve --listen 127.0.0.1:0",
		"./install.sh", ":", "cd project", "cd .", "[--session ID] [--last N] [--json]", "--last 1 --json",
		// A cluster and the desktop's image take minutes, and have tests of their own.
		" --provider kubernetes", "", " --image node:22", "", "--desktop --provider docker", "--desktop",
		"acme --set region=eu", "folder --set root=" + s.home + "/folders --unconfined", "acme", "folder",
	}
	if strings.Contains(page, "--desktop") {
		s.withDesktops()
	}
	if strings.Contains(page, "box:app") {
		s.exec("berth", "up", "box").ok()
	}
	if strings.Contains(page, "--provider acme") {
		example, _ := filepath.Abs("../docs/examples/berth-provider-folder")
		s.write(s.dir+"/bin/berth-provider-folder", s.read(example))
		s.write(userFile, "[providers.folder]\nroot = '~/folders'\n")
	}
	if strings.Contains(page, "dev --provider docker\n") {
		s.env = append(s.env, "DOCKER_HOST="+testhost.Engine(s).Host)
		pairs = append(pairs, "dev --provider docker\n", "dev --provider docker --image "+testhost.BaseImage+"\n")
	}
	for _, named := range regexp.MustCompile(`ssh --host \S+ --dir \S+`).FindAllString(page, -1) {
		sshd := testhost.OwnSSH(s, testhost.SSHDOptions{})
		s.write(s.project+"/Makefile", "test:\n")
		pairs = append(pairs, named, "ssh --host "+sshd.Host+" --ssh-config "+sshd.Config+" --dir "+s.project, "make test", "test -f Makefile")
	}
	return strings.NewReplacer(pairs...)
}
