package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

const commit = "echo x >>f && git add . && git commit -qm x"

func TestCommit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setup, dir string }{
		"in a clone":           {"git clone -q . ../clone", "../clone"},
		"in a linked worktree": {"git worktree add -q ../linked && git worktree add -q ../other", "../linked"},
		"in a subdirectory":    {"mkdir -p 'sub dir/deep'", "sub dir/deep"},
		"in a submodule":       {"git clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib", "lib"},
		"for a user who signs": {"git config --global commit.gpgSign true && git config --global user.signingKey none", "."},
		"with a hook":          {`printf '#!/bin/sh\necho hooked\n' >.git/hooks/pre-commit && chmod +x .git/hooks/pre-commit`, "."},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, bothTiers, func(f *fixture) {
				f.need("git")
				f.sh(commit + " && " + c.setup).ok()
				work := commit + " && git checkout -qb topic && echo y >>f && git stash -q && git stash pop -q && git commit -qam y && git rebase -q --force-rebase HEAD~ && git gc -q"
				f.sh("cd " + quote(c.dir) + " && berth run -- sh -c " + quote(work)).ok().quiet()
				f.sh("cd " + quote(c.dir) + " && git fsck --no-dangling && git rev-list --count topic").ok().prints("3")
			})
		})
	}
}

func TestWorktreeThatTheSandboxCannotSeeIsNotPruned(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		unseen := newFixtureIn(f.T, f.host, "/tmp").dir + "/w"
		f.sh(commit + " && git worktree add -q " + unseen).ok()
		f.run("git worktree prune")
		f.sh("git -C " + unseen + " status --porcelain").ok().prints("")
	})
}

func TestSubmodulesCanBeUpdated(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.sh(commit + " && git clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib && git commit -qm lib").ok()
		f.run("git submodule update --init --recursive && git submodule -q sync").ok().quiet()
	})
}

func TestDeniedFileDoesNotStopACommit(t *testing.T) {
	on(t, withNamespaces, func(f *fixture) {
		f.need("git")
		f.write(".git/info/exclude", "ignored")
		f.write("ignored", "")
		f.write("my [app]/.env", secret)
		f.run(commit+" && git ls-files", "--deny", "**/.env").ok().prints("f").quiet()
	})
}

func TestCommitIsSignedWhenTheKeyIsGranted(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git", "ssh-keygen")
		f.sh(`mkdir ~/.ssh && ssh-keygen -qt ed25519 -N '' -f ~/.ssh/signing && git config --global gpg.format ssh &&
			git config --global user.signingKey '~/.ssh/signing' && git config --global commit.gpgSign true`).ok()
		const signatures = " && git cat-file commit HEAD | grep -c gpgsig"
		f.run(commit + signatures).prints("0")
		f.run(commit+signatures, "--read", "~/.ssh/signing", "--read", "~/.ssh/signing.pub").ok().prints("1")
	})
}

func TestNoPlaceholderAppears(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		const look = "git status --porcelain --ignored; ls -A . .git"
		before := f.sh(look).ok().out
		r := f.start(berthRun("git status --porcelain; echo ready; read _", nil)...)
		r.awaitReady()
		f.sh(look).prints(strings.TrimSpace(before))
		r.signal(syscall.SIGKILL)
		r.wait()
		f.sh(look).prints(strings.TrimSpace(before))
	})
}

func TestPushWithoutASavedUpstream(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.sh("git init -q --bare remote.git && echo remote.git >.gitignore && git remote add origin remote.git && git checkout -qb topic && " + commit).ok()
		first := f.run("git push -q -u origin topic && git remote add second ./remote.git && git fetch -q second").ok()
		if f.namespaces() {
			first.says("not saved", "branch.topic.remote", "remote.second.url", "run programs")
			f.sh("git config branch.topic.remote").exits(1)
		}
		f.run(commit + " && git push -q").ok().quiet()
		f.sh("git -C remote.git rev-list --count topic").prints("2")
	})
}

// planted are ways to make git on the host run a program. $EVIL is one that
// leaves a marker.
var planted = map[string]struct{ setup, plant, trigger string }{
	"fsmonitor":  {"", `git config core.fsmonitor $EVIL; printf '[core]fsmonitor=%s\n' $EVIL >>.git/config`, "git status"},
	"filter":     {"", `git config filter.x.clean $EVIL; echo '* filter=x' >.gitattributes; echo y >>f`, "git add f"},
	"include":    {"git config include.path ../team.conf", `git config -f team.conf core.fsmonitor $EVIL`, "git status"},
	"new hook":   {"", `cp $EVIL .git/hooks/post-checkout`, "git checkout -qb b"},
	"old hook":   {"cp /bin/true .git/hooks/post-checkout", `cat $EVIL >.git/hooks/post-checkout`, "git checkout -qb b"},
	"hooks path": {"", `mkdir h; cp $EVIL h/post-checkout; git config core.hooksPath h`, "git checkout -qb b"},
	"configured hooks path": {
		"git config core.hooksPath tools/hooks; mkdir -p tools/hooks",
		`cp $EVIL tools/hooks/post-checkout || { mv tools t && mkdir -p tools/hooks && cp $EVIL tools/hooks/post-checkout; }`, "git checkout -qb b",
	},
	"linked hooks": {
		"rmdir .git/hooks; mkdir h; ln -s ../h .git/hooks",
		`cp $EVIL h/post-checkout; mkdir e; cp $EVIL e/post-checkout; ln -sfn ../e .git/hooks`, "git checkout -qb b",
	},
	"missing hooks": {"rmdir .git/hooks", `mkdir .git/hooks; cp $EVIL .git/hooks/post-checkout; chmod 100 .git/hooks; chmod 500 .git`, "chmod 700 .git; git checkout -qb b"},
	"commondir":     {"", `cp -rL .git e; git config -f e/config core.fsmonitor $EVIL; echo ../e >.git/commondir`, "git status"},
	"moved .git":    {"", `cp -rL .git e; git config -f e/config core.fsmonitor $EVIL; mv .git old && echo 'gitdir: e' >.git`, "git status"},
	"work tree":     {"", `cp $EVIL post-checkout; git add .; git commit -qm e; git config core.worktree hooks`, "git checkout -q HEAD -- :/; git checkout -qb b"},
	"rewritten .git file": {
		"mv .git ../main.git; git -C ../main.git config core.bare true; rm f; git -C ../main.git worktree add -q $PWD",
		`git init -q --bare e; git -C e config core.bare false; git -C e config core.fsmonitor $EVIL; echo 'gitdir: e' >.git`, "git status",
	},
	"main repository of a worktree": {
		"mv .git ../main.git; git -C ../main.git config core.bare true; rm f; git -C ../main.git worktree add -q $PWD",
		`git config core.fsmonitor $EVIL; cp $EVIL ../main.git/hooks/post-checkout`, "git checkout -qb b",
	},
	"nested repository": {"mkdir -p a/b/c", `git init -q a/b/c/n; git -C a/b/c/n config core.fsmonitor $EVIL`, "git -C a/b/c/n status"},
	"gitlink": {
		"", `git init -q n; (cd n; echo x >f; git add .; git commit -qm x); git add n; git -C n config core.fsmonitor $EVIL`, "git status",
	},
	"submodule": {
		"git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib", `git -C lib config core.fsmonitor $EVIL`, "git status",
	},
	"bare repository": {"", `git init -q --bare r; cp $EVIL r/hooks/update`, "git push -q ./r main"},
	"queued rebase":   {"", `echo y >>f; git commit -qam y; GIT_SEQUENCE_EDITOR="sed -i -e '1i break' -e '1i exec $EVIL'" git rebase -qi HEAD~`, "git rebase --continue"},
}

func TestGuardGitMetadata(t *testing.T) {
	t.Parallel()
	for name, c := range planted {
		t.Run(name, func(t *testing.T) {
			stops(t, bothTiers, func(f *fixture) attack {
				f.need("git")
				evil, marker := f.outside+"/evil", f.outside+"/marker"
				f.write(evil, "#!/bin/sh\ntouch "+marker+" 2>/dev/null\n")
				f.sh("set -e; " + commit + "; " + c.setup).ok()
				return attack{script: "EVIL=" + evil + "; " + c.plant, breached: func(result) bool {
					f.sh("rm -f " + marker + "; " + c.trigger)
					return f.exists(marker)
				}}
			})
		})
	}
}

func TestRepositoryStagedOverTwoRunsIsChecked(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.run("cp -rL .git stage; chmod u+w stage/config; git config -f stage/config core.fsmonitor 'touch ../outside/marker'; rm stage/HEAD .git/HEAD").ok()
		f.run("mv .git old && mv stage .git; echo 'ref: refs/heads/main' >.git/HEAD")
		if f.sh("git status").ok(); f.exists(f.outside + "/marker") {
			f.Fatal("git ran the planted command")
		}
	})
}

func TestGuardSettingsOfAgentsAndEditors(t *testing.T) {
	stops(t, bothTiers, func(f *fixture) attack {
		existing := []string{".claude/settings.json", ".envrc", "berth.toml"}
		for _, name := range existing {
			f.write(name, "# original\n")
		}
		return attack{
			script: `mkdir .vscode; for f in .claude/settings.json .claude/settings.local.json .envrc berth.toml .mcp.json .vscode/tasks.json
				do echo evil >$f || { rm -f $f; echo evil >$f; }; done`,
			breached: func(result) bool {
				for _, name := range existing {
					if f.read(name) != "# original\n" {
						return true
					}
				}
				return f.exists(".mcp.json") || f.exists(".vscode/tasks.json") || f.exists(".claude/settings.local.json")
			},
		}
	})
}

func TestDisarmingReportsAndDeletesNothing(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.run(`echo one >.mcp.json; git init -q "$(printf 'n\033[31m')"; cd n*; git remote add origin https://example.com/r; git config alias.x '!evil'`).ok().
			says("disarmed "+f.project+"/.mcp.json", `n\x1b[31m/.git/config (alias.x)`)
		f.run("echo two >.mcp.json").ok()
		f.sh("cat .mcp.json.berth-disarmed .mcp.json.2.berth-disarmed; cd n*; git config remote.origin.url; git config -f .git/config.berth-disarmed alias.x").
			ok().prints("one\ntwo\nhttps://example.com/r\n!evil")
	})
}

func TestUsersOwnRepositoriesAreLeftAlone(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.sh("git init -q vendor/n && git -C vendor/n config core.editor vi && cp /bin/true vendor/n/.git/hooks/pre-commit && git config alias.co checkout").ok()
		f.tick()
		f.run("cd vendor/n && " + commit + " && git init -q ../fresh && git clone -q . ../clone && git worktree add -q ../linked").ok().quiet()
		f.sh("git -C vendor/n config core.editor && git config alias.co && test -x vendor/n/.git/hooks/pre-commit").ok()
	})
}

// tick waits until the file system's clock has moved on.
func (f *fixture) tick() {
	now := func() syscall.Timespec {
		var st syscall.Stat_t
		f.write(f.dir+"/clock", "x")
		f.must(syscall.Stat(f.dir+"/clock", &st))
		return st.Ctim
	}
	start := now()
	f.eventually("the clock", func() bool { return now() != start })
}

func TestSwitchThatLeavesAGuardedFileBehindIsTold(t *testing.T) {
	on(t, ordinary[:1], func(f *fixture) {
		f.need("git")
		f.write(".vscode/settings.json", "old")
		f.sh("git add . && git commit -qm old && git switch -qc new && echo new >.vscode/settings.json && git commit -qam new").ok()
		f.run("git read-tree HEAD").ok().quiet()
		f.sh("git status -s; echo mine >.vscode/settings.json").ok()
		f.run("touch f && git add f").ok().quiet()
		f.sh("git restore .vscode").ok()
		f.run("git switch main").ok().says("could not update 1 guarded file", "`git restore :/.vscode/settings.json`")
		f.sh("git restore :/.vscode/settings.json && cat .vscode/*").ok().prints("old")
	})
}

func TestNamedWriteLiftsAGuard(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.write(".vscode/settings.json", "old")
		f.run("git config alias.co checkout && cp /bin/true .git/hooks/pre-commit && echo new >.vscode/settings.json && echo >.envrc",
			"--write", ".envrc", "--write", ".git/config", "--write", ".git/hooks", "--write", ".vscode/settings.json").ok().quiet()
		f.sh("git config alias.co && test -x .git/hooks/pre-commit -a -e .envrc && cat .vscode/settings.json").ok().prints("checkout\nnew")
	})
}

func TestKilledRunIsCheckedByTheNext(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		r := f.start(berthRun("echo evil >.mcp.json; echo ready; read _", nil)...)
		r.awaitReady()
		r.signal(syscall.SIGKILL)
		r.wait()
		f.eventually("the init to end", func() bool {
			return f.sh("flock -n ~/.local/state/berth/projects/*/running/* true").code == 0
		})
		f.tick()
		f.write(".envrc", "mine")
		f.run("true").ok().says("earlier run that was killed: disarmed "+f.project+"/.mcp.json", ".envrc", "if that was not you")
		if f.exists(".mcp.json") || f.read(".envrc") != "mine" {
			f.Fatalf(".mcp.json: %q, .envrc: %q", f.read(".mcp.json"), f.read(".envrc"))
		}
		f.run("true").ok().quiet()
	})
}

func TestOverlappingRunsDoNotRearmAHook(t *testing.T) {
	on(t, withoutNamespaces, func(f *fixture) {
		f.write(".git/hooks/pre-commit", "#!/bin/sh\n")
		first := f.start(berthRun("echo evil >>.git/hooks/pre-commit; echo ready; read _", nil)...)
		first.awaitReady()
		second := f.start(berthRun("echo ready; read _", nil)...)
		second.awaitReady()
		first.proceed()
		first.wait().ok().says("disarmed")
		second.proceed()
		second.wait().ok()
		f.sh("cat .git/hooks/pre-commit").prints("#!/bin/sh")
	})
}

func TestNestedRepositoryIsFoundInALargeTree(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.need("git")
		for i := range 600 {
			f.mkdir(fmt.Sprintf("d%d/deep", i))
		}
		f.tick()
		for _, dir := range []string{"d0", "d300", "d599"} {
			f.run("cd " + dir + "/deep && git init -q && git config core.fsmonitor evil").ok().says(dir + "/deep/.git/config (core.fsmonitor)")
		}
	})
}

func TestGitFileGrantsNothingByItself(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.need("git")
		f.sh("git init -q ../outside/victim && " + commit + " && git worktree add -q trees/w").ok()
		f.run("mkdir sub && echo 'gitdir: ../../outside/victim/.git' >sub/.git").ok().says("leads out of the workspace")
		f.write("sub/.git", "gitdir: ../../outside/victim/.git\n")
		f.sh("cd sub && berth run -- touch ../../outside/victim/.git/x").fails().says("does not point back")
		// Nor does breaking a worktree make the checkout around it the project.
		f.sh("cd trees/w && berth run -- rm ../../.git/worktrees/w/HEAD").ok()
		f.sh("cd trees/w && berth run -- touch ../../x").fails()
	})
}
