package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/policy"
)

// privateDirs are empty in a sandbox, and end with it.
var privateDirs = []string{"/tmp", "/var/tmp", "/dev/shm"}

// policy puts the user's choices on top of the default policy. It returns the
// survey of what is guarded.
func (p *Project) policy(choices config.Choices, r Request) (policy.Policy, *guard.Survey, error) {
	full := choices.Policy
	full.Rules, full.Guarded = slices.Clip(full.Rules), slices.Clip(full.Guarded)
	add := func(access policy.Access, path string) {
		full.Rules = append(full.Rules, policy.Rule{Path: path, Access: access, IfMissing: policy.Skip, Default: true})
	}
	workspaces := namedWorkspaces(choices)
	projectAccess := policy.Write
	switch {
	case fspath.WithinAny(p.Root, workspaces):
	case choices.ReadOnly:
		projectAccess = policy.Read
	case p.holdsHome(p.Root), !p.own && slices.Contains(privateDirs, p.Root):
		return policy.Policy{}, nil, fmt.Errorf(
			"%s is too wide to be writable by default: run berth in a project, or pass --write %[1]s or --read-only", p.Root)
	}
	if p.bareHome != "" {
		p.grantBare(add, full.Rules)
	} else {
		add(policy.Read, "/")
		add(projectAccess, p.Root)
	}
	if projectAccess == policy.Write && !p.own {
		workspaces = append(workspaces, p.Root)
	}
	if gitDir := p.outsideGitDir(r); gitDir != "" {
		add(projectAccess, gitDir)
	}
	for _, dir := range privateDirs {
		if dir != p.Root {
			add(policy.Private, dir)
		}
	}
	if home := p.realHomes[0]; p.bareHome == "" && fspath.WithinAny(home, privateDirs) && !slices.Contains(privateDirs, home) && !covered(home, full.Rules) {
		add(policy.Read, home)
	}
	var resolver fspath.Resolver
	hidden := p.hiddenPaths(func(dir string) bool {
		path := resolver.Resolve(dir).Path
		return sandbox.GrantsAroundDenials() && !fspath.WithinAny(path, workspaces) && !fspath.WithinAny(path, privateDirs)
	})
	full.Rules = slices.Grow(full.Rules, len(hidden)+1)
	for _, path := range hidden {
		add(policy.Deny, path)
	}
	if p.bareHome == "" {
		// fnm puts the current version of Node here.
		add(policy.Read, filepath.Join(state.EnvDir("XDG_RUNTIME_DIR", runtimeDir(), ""), "fnm_multishells"))
	}

	survey := p.survey(workspaces, r)
	for _, rule := range choices.Rules {
		if rule.Access == policy.Write && rule.IfMissing == policy.Skip {
			survey.Lift(rule.Path) // it is missing, so the rule alone would not
		}
	}
	for _, item := range survey.Items {
		full.Guarded = append(full.Guarded, item.Path)
	}
	return full, survey, nil
}

// namedWorkspaces returns the real paths of the directories named as writable.
func namedWorkspaces(choices config.Choices) []string {
	var dirs []string
	for _, rule := range choices.Rules {
		if rule.Access != policy.Write {
			continue
		}
		if loc := fspath.Resolve(rule.Path); loc.Dir && !fspath.Within(loc.Path, "/dev") {
			dirs = append(dirs, loc.Path)
		}
	}
	return dirs
}

// covered reports whether a rule inside a private directory decides path.
func covered(path string, rules []policy.Rule) bool {
	return slices.ContainsFunc(rules, func(r policy.Rule) bool {
		return r.Access != policy.Private && fspath.Within(path, r.Path) && fspath.WithinAny(r.Path, privateDirs)
	})
}

// outsideGitDir returns the directory beyond the project that a commit writes:
// the main repository of a linked worktree, or a submodule's own.
func (p *Project) outsideGitDir(r Request) string {
	repo := p.repo
	switch {
	case repo.GitDir == "" || fspath.Within(repo.GitDir, p.Root):
		return ""
	case repo.Claims() && !p.holdsHome(repo.CommonDir):
		return repo.CommonDir
	}
	r.Notify(fmt.Sprintf("%s/.git points to %s, which does not point back, so it is not writable; if it is this project's, pass --write for it",
		p.Root, repo.CommonDir))
	return ""
}

func (p *Project) survey(workspaces []string, r Request) *guard.Survey {
	s := &guard.Survey{Home: p.realHomes[0], Unseen: privateDirs, StateDir: p.StateDir}
	if p.own {
		s.Own = p.Root
	}
	s.ReadUserConfig(p.userGitConfigs()...)
	for _, dir := range workspaces {
		s.AddWorkspace(dir)
	}
	if slices.ContainsFunc(workspaces, func(dir string) bool { return p.holdsHome(dir) || dir == filepath.Join(s.Home, ".config") }) {
		for _, name := range startupFiles {
			s.Add(filepath.Join(p.home, name))
		}
	}
	s.Add(p.dirs.Config)
	// These may be links into a repository of dotfiles.
	for _, name := range []string{config.CodexEnvironmentsFile, config.CodexProfileFile, config.CodexMCPProfileFile} {
		s.Add(filepath.Join(state.EnvDir("CODEX_HOME", p.home, ".codex"), name))
	}
	s.Add(filepath.Join(state.EnvDir("CLAUDE_CONFIG_DIR", p.home, ".claude"), config.ClaudeAgentFile))
	s.Add(filepath.Join(p.home, ".cursor", config.CursorServersFile))
	s.Add(filepath.Join(p.dirs.Config, config.ServersFile))
	if r.PolicyFile != "" {
		s.Add(fspath.From(p.Dir, r.PolicyFile))
	}
	return s
}

func (p *Project) userGitConfigs() []string {
	if path := os.Getenv("GIT_CONFIG_GLOBAL"); filepath.IsAbs(path) {
		return []string{path}
	}
	return []string{filepath.Join(state.EnvDir("XDG_CONFIG_HOME", p.home, ".config"), "git/config"), filepath.Join(p.home, ".gitconfig")}
}
