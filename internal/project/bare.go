package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/toolcache"
	"github.com/berth-sh/berth/policy"
)

// BareHome is where a bare machine shows its own directory, if it has namespaces.
const BareHome = "/home/user"

// ErrNoBareHome says that a sandbox cannot show a directory at BareHome.
var ErrNoBareHome = errors.New("a sandbox without namespaces cannot have " + BareHome)

// systemPaths are all that a bare machine reads of its host. resolv.conf is often a link out of them.
var systemPaths = strings.Fields(`/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /etc/resolv.conf /opt /sys /snap /nix /gnu /run/current-system
	/var/lib/dpkg /var/lib/ca-certificates /var/lib/xkb /var/cache/fontconfig`)

// IsSystemPath reports whether every bare machine can see path.
func IsSystemPath(path string) bool { return fspath.WithinAny(path, systemPaths) }

// Bare is Own for a machine that sees none of the user's files. Its commands have dir as their
// home, at the path home. That is dir itself, or BareHome if the sandbox's Scratch leads there.
func Bare(dir, stateDir, home string) (*Project, error) {
	p, err := Own(dir, stateDir)
	if err == nil {
		p.bareHome = home
	}
	return p, err
}

// grantBare stands in for reading everything and writing the project.
func (p *Project) grantBare(add func(policy.Access, string), named []policy.Rule) {
	for _, path := range systemPaths {
		add(policy.Read, path)
	}
	for _, home := range p.realHomes {
		if IsSystemPath(home) && !slices.Contains(systemPaths, home) && !covered(home, named) {
			add(policy.Deny, home)
		}
	}
	if p.bareHome == p.Root {
		add(policy.Write, p.Root)
	}
}

// furnishBare gives no caches, since those that tools make in its home are its own.
func (p *Project) furnishBare(site sandbox.Site) (*toolcache.Caches, error) {
	if p.bareHome == BareHome && site.Tier != sandbox.Namespaces {
		return nil, ErrNoBareHome
	}
	c := new(toolcache.Caches)
	loc := fspath.Resolve("/etc/passwd")
	if accounts, err := fspath.ReadFile(loc.Path, 16<<20); err == nil && site.View.Readable(loc.Path) {
		c.Copies = []sandbox.Copy{{Path: loc.Path, Files: []sandbox.File{{Name: "passwd", Mode: 0o444, Data: p.bareAccounts(string(accounts))}}}}
	}
	return c, nil
}

// bareAccounts has "user" in place of the host's people.
func (p *Project) bareAccounts(passwd string) string {
	const firstPerson, nobody = 1000, 65534
	var kept strings.Builder
	fmt.Fprintf(&kept, "user:x:%d:%d::%s:%s\n", os.Geteuid(), os.Getegid(), p.bareHome, bareShell())
	for line := range strings.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] != "user" {
			if id, err := strconv.Atoi(fields[2]); err == nil && (id < firstPerson || id == nobody) {
				kept.WriteString(line)
			}
		}
	}
	return kept.String()
}

func bareShell() string {
	if fspath.Exists("/bin/bash") {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// bareEnv leaves out the user's variables, which mostly name their files.
func (o *Outlook) bareEnv() []string {
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir) || !o.View.Readable(dir)
	})
	for _, dir := range filepath.SplitList(defaultPath) {
		if !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	home := o.project.bareHome
	env := []string{"PATH=" + strings.Join(path, ":"), "HOME=" + home, "PWD=" + home, "USER=user", "LOGNAME=user", "SHELL=" + bareShell(), "LANG=C.UTF-8", "TZ"}
	if o.Policy.Network == policy.HostNetwork {
		env = append(env, proxyVariables...)
	}
	return append(env, rootEnv()...)
}
