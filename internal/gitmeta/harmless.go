package gitmeta

import (
	"slices"
	"strings"
)

// harmlessNames lists, by section, the names that neither run a program nor
// point git at other files. A section that ends in ".*" has a subsection, and
// "*" stands for every name.
var harmlessNames = map[string]string{
	"core": "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol " +
		"safecrlf quotepath sparsecheckout sparsecheckoutcone untrackedcache commitgraph multipackindex abbrev longpaths",
	"extensions":  "objectformat refstorage worktreeconfig relativeworktrees partialclone",
	"remote":      "pushdefault",
	"remote.*":    "url pushurl fetch push tagopt prune prunetags mirror promisor partialclonefilter gh-resolved",
	"branch":      "autosetupmerge autosetuprebase sort",
	"branch.*":    "remote pushremote merge rebase description gh-merge-base vscode-merge-base github-pr-base-branch",
	"submodule":   "active",
	"submodule.*": "url active branch ignore shallow",
	"user":        "name email useconfigonly",
	"author":      "name email",
	"committer":   "name email",
	"commit":      "gpgsign verbose cleanup",
	"tag":         "gpgsign sort",
	"init":        "defaultbranch",
	"push":        "default autosetupremote followtags",
	"pull":        "rebase ff",
	"fetch":       "prune prunetags",
	"merge":       "ff conflictstyle",
	"rebase":      "autosquash autostash updaterefs",
	"diff":        "algorithm renames colormoved",
	"status":      "short branch",
	"gc":          "auto autodetach",
	"maintenance": "auto",
	"index":       "sparse version",
	"receive":     "denycurrentbranch denynonfastforwards",
	"lfs":         "repositoryformatversion",
	"lfs.*":       "access locksverify",
	"rerere":      "enabled autoupdate",
	"advice":      "*",
	"color":       "*",
	"color.*":     "*",
}

// Harmless reports whether s is known not to make git run anything. Names that
// do are without number, since filters and drivers choose their own.
func (s Setting) Harmless() bool {
	section, _, name, hasSubsection := s.Split()
	if hasSubsection {
		section += ".*"
	}
	names := harmlessNames[section]
	if names != "*" && !slices.Contains(strings.Fields(names), name) {
		return false
	}
	switch name {
	case "url", "pushurl", "remote", "pushremote", "pushdefault", "partialclone":
		return plainRemote(s.Value)
	}
	return true
}

// plainRemote reports whether git reaches a remote without a helper program.
func plainRemote(url string) bool {
	if scheme, rest, ok := strings.Cut(url, "://"); ok {
		return slices.Contains([]string{"https", "http", "ssh", "git", "file"}, scheme) && !strings.HasPrefix(rest, "-")
	}
	return !strings.Contains(url, "::") && !strings.HasPrefix(url, "-")
}
