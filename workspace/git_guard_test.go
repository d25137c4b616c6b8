package workspace_test

import (
	"errors"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/workspace"
)

// arm is for a script: it makes git leave a marker when it reads a file under a configuration.
// A filter is used since no option switches all of them off.
const arm = `arm() {
	git config -f "$1" filter.any.clean "touch $TOP/marker; cat"; git config -f "$1" filter.any.smudge "touch $TOP/marker; cat"
}
`

func TestGitNeverReadsAWorkspacesConfiguration(t *testing.T) {
	t.Parallel()
	for name, plant := range map[string]string{
		"a rewritten .git":        "cp -R $TOP/repo/.git ignored; arm ignored/config; echo gitdir: ignored >.git",
		"a rewritten commondir":   "cp -R $TOP/repo/.git ignored; arm ignored/config; echo $PWD/ignored >$(git rev-parse --git-dir)/commondir",
		"the worktree's own":      "git config extensions.worktreeConfig true; arm $(git rev-parse --git-dir)/config.worktree",
		"a submodule's":           "arm lib/.git/config",
		"an absorbed submodule's": "git submodule -q absorbgitdirs; arm $(git -C lib rev-parse --absolute-git-dir)/config",
		"a nested repository's":   "git clone -q lib n; commit x; arm n/.git/config",
	} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			w.sh(w.repo, `echo '* filter=any' >.gitattributes; echo ignored >.gitignore; commit x; git clone -q . ../lib; git submodule -q add ../lib lib; commit x`)
			path := w.add("topic").Path
			const stale = "find . -name file -exec touch -t 200001010000 {} +"
			w.sh(path, arm+plant+"; "+stale+"; git status; rm $TOP/marker; "+stale) // the control: plain git runs it

			_ = w.try("topic") // it may refuse
			w.repo = path
			w.from("", "other")
			_, err := w.List(t.Context(), path)
			if w.must(errors.Join(err, w.release(path))); fspath.Exists(w.dir + "/marker") {
				t.Fatal("git ran the planted command")
			}
		})
	}
}

func TestRedirectedWorkspaceIsNotHandedOut(t *testing.T) {
	w := parallelWorld(t)
	w.sh(w.add("topic").Path, "create other; echo gitdir: other/.git >.git")
	w.refuses(w.try("topic"), "do not run git there")
}

func TestHooksDoNotRun(t *testing.T) {
	w := parallelWorld(t)
	w.sh(w.repo, `mkdir hooks; printf '#!/bin/sh\ntouch %s\n' $TOP/marker >hooks/post-checkout; chmod +x hooks/*
		cp hooks/post-checkout hooks/reference-transaction; cp hooks/post-checkout hooks/post-index-change; commit x; git config core.hooksPath hooks
		git worktree add -q ../control; rm $TOP/marker`)
	if w.must(w.release(w.add("topic").Ref)); fspath.Exists(w.dir + "/marker") {
		t.Fatal("a hook ran")
	}
}

func TestSubmoduleThatAnAgentNamedIsNotCloned(t *testing.T) {
	w := parallelWorld(t)
	path := w.add("topic").Path
	w.sh(path, `create $TOP/private; git update-index --add --cacheinfo 160000,$(git -C $TOP/private rev-parse HEAD),lib; mkdir lib
		git config -f .gitmodules submodule.lib.path lib; git config -f .gitmodules submodule.lib.url $TOP/private; commit x
		mkdir $TOP/repo/.git/modules; ln -s $TOP/private/.git $TOP/repo/.git/modules/lib`)
	w.must(w.release(path))
	w.add("topic", "an agent may have written .gitmodules")
	w.prints(path, "ls lib; git submodule -q update --init; cat lib/name", w.dir+"/private") // the control

	// Nor does a link among the user's clones count as one.
	w.must(w.discard(path))
	w.sh(w.repo, "git config submodule.lib.url $TOP/gone")
	w.add("topic", "/lib is empty: cloning "+w.dir+"/gone")
}

func TestDirectoryIsNotTakenForOrigin(t *testing.T) {
	w := parallelWorld(t)
	w.sh(w.repo, "create origin; git fetch -q origin main") // the control
	if base := w.add("topic").Base; base.Source != workspace.Local || base.SHA != w.sh(w.repo, "git rev-parse main") {
		t.Fatalf("got %+v", base)
	}
}

func TestAReplacedObjectDoesNotPassForOrigins(t *testing.T) {
	w := parallelWorld(t)
	w.addOrigin()
	w.prints(w.repo, "git replace HEAD:name $(echo planted | git hash-object -w --stdin); git show origin/main:name", "planted") // the control
	w.prints(w.add("topic").Path, "cat name", "repo")
}
