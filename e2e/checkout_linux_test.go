package e2e

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-sh/berth"
)

// atCheckouts runs a test with a project that has one commit, from where `berth up` makes checkouts.
func atCheckouts(t *testing.T, places []place, test func(s *site)) {
	at(t, places, func(s *site) {
		if i := slices.Index(s.where, "--dir"); i >= 0 {
			s.where = slices.Delete(s.where, i, i+2)
		}
		s.where = append(s.where, "--checkout")
		s.sh("echo first >file && echo '*.log' >.gitignore && git add . && git commit -qm first").ok()
		test(s)
	})
}

func (s *site) berth(args ...string) result {
	s.Helper()
	return s.exec(append([]string{"berth"}, args...)...)
}

func (s *site) pull() (pulled berth.Pulled) {
	s.Helper()
	s.must(json.Unmarshal([]byte(s.berth("pull", "dev", "--json").ok().out), &pulled))
	return pulled
}

// mine is all of the user's that a pull must leave alone.
const mine = `git status --porcelain --ignored; git for-each-ref | grep -v refs/heads/berth/; cat .git/config .git/HEAD file; ls .git/hooks; cksum .git/index`

func TestCheckoutIsTheMachinesOwn(t *testing.T) {
	atCheckouts(t, everyPlace, func(s *site) {
		s.sh("git tag -am v1 v1 && echo dirty >file && echo " + secret + " >untracked && git status").ok()
		before := s.sh(mine).out
		s.exec(s.upArgs("dev", "--setup", "echo $WORD >>set-up.log", "--env", "WORD=once")...).ok()
		s.exec(s.upArgs("dev", "--setup", "echo $WORD >>set-up.log", "--env", "WORD=once")...).ok()
		s.in("cat file set-up.log; ls; git status --porcelain; git describe; git symbolic-ref -q HEAD || git diff main").ok().prints("first\nonce\nfile\nset-up.log\nv1")

		// An SSH host is another computer, though the test's shares this one's files.
		touch := "cd " + s.project + " && { cat untracked; echo x >>file; git branch stray; }"
		if r := s.in(touch); leaked(r) && s.provider != "ssh" {
			s.Fatalf("the machine read the user's tree: %v", r)
		}
		s.in(`git config core.editor vi && git clean -fdxq && echo 2 >second && git add . && git commit -qm second &&
			rm file && echo x >"odd 世 name" && chmod +x second && ln -s nowhere link && echo x >ignored.log`).ok()
		s.berth("stop", "dev").ok()
		s.berth("rm", "dev").exits(125).says("1 commit, uncommitted changes", "berth pull dev", "--discard")
		s.berth("reset", "dev").exits(125).says("berth pull dev")
		inside := s.in("git status --porcelain; git log --oneline --all").ok().out

		if p := s.pull(); p.Branch != "berth/dev" || p.Commits != 1 || !p.Uncommitted || !p.Changed {
			s.Fatalf("pulled %+v", p)
		}
		s.sh("git fsck --strict --no-dangling && git log --format='%an: %s' berth/dev").ok().prints("Test: Uncommitted work in dev\nTest: second\nTest: first")
		s.sh("git -c core.quotePath=false ls-tree -r berth/dev | cut -c1-6,53-").ok().prints("100644\t.gitignore\n120000\tlink\n100644\todd 世 name\n100755\tsecond")
		s.sh(mine).prints(strings.TrimSpace(before))
		s.in("git status --porcelain; git log --oneline --all").ok().prints(strings.TrimSpace(inside))

		s.sh("git commit -qam newer").ok()
		s.berth("reset", "dev").ok()
		s.in("cat file set-up.log; ls").ok().prints("dirty\nonce\nfile\nset-up.log")
		s.in("touch again").ok()
		s.berth("reset", "dev", "--discard").ok()
		s.berth("rm", "dev").ok().quiet()
		if left := s.remains(); len(left) > 0 {
			s.Fatal(left)
		}
		s.sh("git log -1 --format=%s berth/dev").ok().prints("Uncommitted work in dev")

		if s.sh(touch); s.sh(mine).out == before || !leaked(s.sh(touch)) {
			s.Fatal("the control shows nothing")
		}
	})
}

func TestPullRunsNothingThatTheMachineConfigured(t *testing.T) {
	atCheckouts(t, everyProvider, func(s *site) {
		s.sh(`git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib && git -c protocol.file.allow=always submodule -q add ../lib && git commit -qm lib`).ok()
		s.up()
		// The trap marks the machine's /tmp, and the user's directory if it runs on the host.
		s.in(`printf '#!/bin/sh\necho $0 >>/tmp/sprung; touch ` + s.outside + `/sprung; cat\n' >/tmp/trap && chmod +x /tmp/trap && git init -q nested &&
			for dir in . lib nested; do (cd $dir && echo work >work && echo '* filter=x diff=x' >.gitattributes && mkdir -p .git/hooks &&
				for hook in post-index-change pre-commit reference-transaction pre-auto-gc; do cp /tmp/trap .git/hooks/$hook; done &&
				for key in core.fsmonitor filter.x.clean diff.x.command core.pager uploadpack.packObjectsHook core.alternateRefsCommand; do git config $key /tmp/trap; done) || exit
			done`).ok().quiet()
		s.berth("rm", "dev").oneLine("in the submodule lib")
		s.berth("pull", "dev").ok().says("submodule lib")
		s.sh("git status; git show berth/dev:work berth/dev:nested/work && git -C lib show $(git rev-parse berth/dev:lib):work").ok()
		if s.in("test ! -e /tmp/sprung").ok(); s.exists(s.outside + "/sprung") {
			s.Fatal("a program of the machine's ran on the host")
		}
		s.in("git add -A </dev/null; test -s /tmp/sprung").ok() // the control
	})
}

func TestPullLosesNothing(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.up()
		if p := s.pull(); p.Changed || p.Uncommitted || p.Commit != strings.TrimSpace(s.sh("git rev-parse HEAD").out) {
			s.Fatalf("with no work, pulled %+v", p)
		}
		branches := func(want ...string) {
			s.Helper()
			s.sh("git for-each-ref --format='%(subject)' refs/heads/berth | sort").ok().prints(strings.Join(want, "\n"))
		}
		const uncommitted = "Uncommitted work in dev"

		// Each of these hides a change from `git status`.
		s.in("git config status.showUntrackedFiles no && git update-index --assume-unchanged file && echo hidden >file && echo 1 >new").ok()
		first := s.pull()
		s.sh("git show berth/dev:file berth/dev:new").ok().prints("hidden\n1")
		if again := s.pull(); again.Changed || again.Commit != first.Commit {
			s.Fatalf("pulled %+v after %+v", again, first)
		}
		s.in("git update-index --no-assume-unchanged file && git add -A && git commit -qm second").ok()
		s.berth("pull", "dev").ok().quiet()
		branches("second")

		s.in(`git checkout -qb topic/a && git commit -q --allow-empty -m aside && git checkout -q - && echo s >file && git stash push -qm kept`).ok()
		s.berth("rm", "dev").oneLine("commits on topic/a", "stash")
		s.berth("pull", "dev").ok().says("berth/dev.topic-a", "berth/dev.stash-0")
		branches("On (no branch): kept", "aside", "second")
		s.sh("git branch -qD berth/dev.topic-a berth/dev.stash-0").ok()

		// The user's own commits on the branch, and a branch that is checked out.
		s.sh("git checkout -q berth/dev && git commit -q --allow-empty -m mine").ok()
		s.in("echo 3 >third").ok()
		s.berth("pull", "dev").ok().says("berth/dev is checked out")
		s.sh("git checkout -q main").ok()
		s.berth("pull", "dev").ok().quiet()
		branches(uncommitted, "mine")
		s.in("git add . && git commit -qm third").ok()
		s.berth("pull", "dev").ok().says("what berth/dev had is now on berth/dev-")
		branches(uncommitted, "mine", "third")

		// Work that was pulled stays saved when the user is done with its branch.
		s.sh("git branch -qD $(git for-each-ref --format='%(refname:short)' refs/heads/berth) && git reflog expire --expire=now --all && git gc -q --prune=now").ok()
		s.in("echo 4 >fourth").ok()
		s.berth("pull", "dev").ok()
		s.sh("git fsck --no-dangling && git log --format=%s berth/dev").ok().prints(uncommitted + "\nthird\nsecond\nfirst")

		s.in("rm -rf .git && echo 5 >fifth").ok()
		s.berth("rm", "dev").oneLine("uncommitted changes")
		s.berth("pull", "dev").ok()
		s.sh("git show berth/dev:fifth && git branch -qD berth/dev").ok().prints("5")
		s.berth("rm", "dev").ok()
	})
}

func TestPullFindsWorkThatGitOverlooks(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.up()
		saved := func(subjects string) {
			s.Helper()
			s.berth("rm", "dev").oneLine("commits on detached-")
			if r := s.berth("pull", "dev").ok().says("berth/dev.detached-"); strings.Contains(r.out, "nothing new") {
				s.Fatal(r)
			}
			s.sh("b=$(git branch --list --format='%(refname:short)' 'berth/dev.detached-*') && git log --first-parent --format=%s $b -- && git branch -qD $b").ok().prints(subjects)
		}
		const commit = "commit() { echo $1 >$2 && git add $2 && git commit -qm $1; }; "
		s.in(commit + "commit one a && git switch -q main && git checkout -q - && commit two a && commit amended b && git commit -q --amend -m three && git switch -q main").ok()
		saved("three\ntwo\none\nfirst")

		s.in(commit + `commit theirs file && git switch -qd HEAD~ && commit ours file && commit later b && echo aside >b &&
			! git rebase --autostash main`).ok()
		saved("On (no branch): autostash\nlater\nours\nfirst")

		s.in("git rebase --quit && git stash clear && git reset -q --hard && git worktree add -qd tree.log && git -C tree.log commit -q --allow-empty -m apart").ok()
		saved("apart\ntheirs\nfirst")

		s.in("git update-index --skip-worktree file .gitignore && echo skipped >file && rm -r .gitignore tree.log").ok()
		s.berth("rm", "dev").oneLine("uncommitted changes")
		s.berth("pull", "dev").ok()
		s.sh("git show berth/dev:file berth/dev:.gitignore").ok().prints("skipped\n*.log")

		s.sh("mkdir -p ~/.config/git && echo hidden >~/.config/git/ignore").ok()
		s.in(`git branch "$(printf 'wide\343\200\200space')" $(git commit-tree -m spaced HEAD^{tree}) &&
			git tag -am 2 outer $(git tag -am 1 inner $(git commit-tree -m tagged HEAD^{tree}) && git rev-parse inner) && git tag -d inner &&
			touch hidden && git check-ignore hidden`).ok()
		s.berth("pull", "dev").ok()
		s.sh("git show -s --format=%s berth/dev.wide-space berth/dev.outer && git ls-tree berth/dev hidden").ok().prints("spaced\ntagged")

		pulled := s.pull().Commit
		s.in("git update-index --no-skip-worktree file && git checkout -q file").ok()
		s.berth("pull", "dev").ok().says("no longer has", pulled[:10])

		s.in("mkdir locked && echo work >locked/new && chmod 0 locked").ok()
		s.berth("rm", "dev").oneLine("locked/", "make it readable")
		s.in("chmod 700 locked").ok()
		s.sh("mv .git .away").ok()
		s.berth("pull", "dev").oneLine("moved or deleted", "berth cp")
	})
}

func TestPullRefusesAMalformedCommit(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.up()
		s.in(`hooks=$(printf '100755 blob %s\tconfig\n' $(git rev-parse HEAD:file) | git mktree) &&
			git update-ref HEAD $(git commit-tree -p HEAD -m bad $(printf '040000 tree %s\t.git\n' $hooks | git mktree))`).ok()
		before := s.sh("find .git -type f | sort").out
		s.berth("pull", "dev").oneLine(".git")
		s.sh("find .git -type f | sort").prints(strings.TrimSpace(before))
		s.berth("rm", "dev").oneLine("1 commit")
	})
}

func TestExpirySavesTheWork(t *testing.T) {
	atCheckouts(t, everyProvider, func(s *site) {
		for ttl := 2; ; ttl *= 2 { // on a busy host, making the machine may take all its time
			if s.exec(s.upArgs("dev", "--ttl", strconv.Itoa(ttl)+"s")...).code == 0 && s.in("echo work >new").code == 0 {
				break
			} else if s.berth("rm", "--discard", "dev"); ttl > 60 {
				s.Fatal("no machine lasted")
			}
		}
		s.eventually("the machine's time is up", func() bool { return s.ls()[0].State == "expired" })
		s.in("true").oneLine("berth gc")

		s.sh("mv .git .away").ok()
		s.berth("gc").oneLine("must be saved first", "--discard")
		s.sh("mv .away .git").ok()
		s.berth("gc").ok().says("berth/dev")
		s.sh("git show berth/dev:new").ok().prints("work")
		if left := s.remains(); len(left) > 0 || len(s.ls()) > 0 {
			s.Fatal(left, s.ls())
		}
	})
}

func TestAnIdleCheckoutStops(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.up()
		s.berth("stop", "dev").ok()
		paths, _ := filepath.Glob(s.home + "/.local/state/berth/machines/*/machine.json")
		const halfAnHour, brief = `"idle_limit":1800000000000`, `"idle_limit":300000000`
		if config := s.read(paths[0]); !strings.Contains(config, halfAnHour) {
			s.Fatal(config)
		} else {
			s.write(paths[0], strings.Replace(config, halfAnHour, brief, 1))
		}
		s.in("sleep 1; echo busy >new; sleep 600 >/dev/null 2>&1 &").ok()
		s.eventually("the machine has stopped", func() bool { return s.ls()[0].State == "stopped" })
		s.in("cat new").ok().prints("busy")
	})
}
