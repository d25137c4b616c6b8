package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestCheckoutGetsOnlyTheIgnoredFilesThatAreListed(t *testing.T) {
	atCheckouts(t, everyProvider, func(s *site) {
		s.write(".git/info/exclude", "*.env\n")
		s.write(".worktreeinclude", "*.env\nplain\n")
		s.write("berth.toml", "deny = ['**/denied.env']\n")
		s.sh("mkdir sub && for name in sub/a.env denied.env unlisted.log plain; do echo x >$name; done && chmod 700 sub/a.env && ln -s file link.env").ok()
		flags := []string{"--setup", "test -x sub/a.env"}
		if s.provider == "ssh" {
			s.exec(s.upArgs("dev", flags...)...).exits(125).says("--send-ignored", "the setup failed: exit code 1")
			flags = append(flags, "--send-ignored")
		}
		s.up(flags...)
		s.in("ls . sub; git status --porcelain").ok().prints(".:\nfile\nsub\n\nsub:\na.env")
		s.berth("rm", "dev").ok()
	})
}

func TestCheckoutKeepsDeniedFilesOut(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.sh("echo " + secret + " >key && git add key && git commit -qm key").ok()
		s.exec(s.upArgs("dev", "--deny", "key")...).oneLine("denies key", "tracks")
		// A graft hides the earlier commits from `git log`, and not from a pack.
		s.sh("git rm -q --cached key && git commit -qm untracked && git replace --graft HEAD").ok()
		const pry = "git cat-file --batch-all-objects --batch; git fsck"
		s.exec(s.upArgs("dev", "--deny", "**/key")...).ok().says("no history")
		if r := s.in(pry).ok(); leaked(r) {
			s.Fatal(r)
		}
		s.in("git commit -q --allow-empty -m more").ok()
		s.berth("pull", "dev").ok()
		s.sh("git --no-replace-objects log --format=%s berth/dev").ok().prints("more\nuntracked\nkey\nfirst")
		s.berth("rm", "dev").ok()
		if s.up(); !leaked(s.in(pry)) {
			s.Fatal("the control shows nothing")
		}
	})
}

func TestCheckoutsOwnSettingsHaveNoSay(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.write("berth.toml", "env = ['WORD=mine']\ndeny = ['"+s.outside+"']\n")
		s.up()
		s.in(`echo "write = ['` + s.outside + `']" >berth.toml; echo '{}' >.mcp.json`).ok().quiet()
		s.berth("stop", "dev").ok()
		s.in("echo $WORD; ls -A; cat " + s.outside + "/file").fails().prints("mine\n.git\n.gitignore\n.mcp.json\nberth.toml\nfile")
	})
}

func TestCheckoutOfOddRepositories(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.sh(`git commit -q --allow-empty -m second && git branch old HEAD~ && git clone -q --depth 1 file://$PWD ../shallow &&
			git worktree add -q ../linked old && git init -q --object-format=sha256 ../long && git -C ../long commit -q --allow-empty -m first &&
			echo '*.bin filter=lfs' >.gitattributes && git add . && git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub && git commit -qm third`).ok()
		for dir, history := range map[string]string{"../shallow": "second", "../linked": "first", "../long": "first"} {
			s.up("--dir", dir)
			s.in("git log --format=%s && echo work >new").ok().prints(history)
			s.berth("pull", "dev").ok()
			s.sh("git -C " + dir + " show berth/dev:new").ok().prints("work")
			s.berth("rm", "dev").ok()
		}
		s.up("--base", "old")
		s.in("git log --format=%s").ok().prints("first")
		s.berth("rm", "dev").ok()
		s.exec(s.upArgs("dev")...).ok().says("submodule sub is empty", "Git LFS")
		s.berth("rm", "dev").ok()
	})
}

// Such a submodule is what an agent can have made in the project, until its run ends.
func TestCheckoutRunsNothingThatASubmoduleNames(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.sh(`for dir in commitless blobless; do
				git init -q $dir && echo $dir >$dir/f && git -C $dir add f && git -C $dir commit -qm f && git add $dir || exit
				git -C $dir config remote.origin.url . && git -C $dir config remote.origin.promisor true
				git -C $dir config remote.origin.uploadpack 'touch ` + s.outside + `/sprung; false'
			done
			git commit -qm two && rm -rf commitless/.git/objects/?? blobless/.git/objects/$(git -C blobless rev-parse HEAD:f | cut -c1-2)/$(git -C blobless rev-parse HEAD:f | cut -c3-)`).ok()
		if s.exec(s.upArgs("dev")...).exits(125).says("commitless is empty", "blobless out"); s.exists(s.outside + "/sprung") {
			s.Fatal("a submodule's program ran on the host")
		}
		if s.sh("git -C blobless show HEAD:f"); !s.exists(s.outside + "/sprung") {
			s.Fatal("the control shows nothing")
		}
	})
}

func TestCheckoutRefusals(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		s.sh("git init -q ../empty").ok()
		for want, flags := range map[string][]string{
			"not a git repository":   {"--dir", s.outside},
			"has no commits":         {"--dir", "../empty"},
			`no branch or commit "x`: {"--base", "x"},
			"--read-only":            {"--read-only"},
			"--read":                 {"--read", "file"},
			"UNSET is not set":       {"--env", "UNSET"},
			"setup failed: why":      {"--setup", "echo out; echo why >&2; false"},
		} {
			s.exec(s.upArgs("dev", flags...)...).oneLine(want)
		}
		s.exec(s.upArgs("dev.lock")...).oneLine("not a valid branch name")
		s.berth("up", "dev", "--setup", "true").oneLine("--checkout")
		if left := s.remains(); len(left) > 0 || len(s.ls()) > 0 {
			s.Fatal(left, s.ls())
		}
		s.berth("up", "dev").ok()
		s.berth("pull", "dev").oneLine("no checkout")
		s.berth("reset", "dev").oneLine("no checkout")
	})
}

func TestAnUnfinishedCheckoutIsMadeAgain(t *testing.T) {
	atCheckouts(t, localNamespace, func(s *site) {
		flags := []string{"--write", s.outside, "--setup", "echo run >>runs; test -e " + s.outside + "/began || { touch " + s.outside + "/began; sleep 600; }"}
		up := s.start(s.upArgs("dev", flags...)...)
		s.eventually("the setup has begun", func() bool { return s.exists(s.outside + "/began") })
		s.must(syscall.Kill(-up.cmd.Process.Pid, syscall.SIGKILL))
		up.wait()
		s.in("true").exits(125)
		s.exec(s.upArgs("dev", flags...)...).ok()
		s.in("cat runs").ok().prints("run")
	})
}

func TestCheckoutOnAnSSHHostTakesOnlyAnEmptyDirectory(t *testing.T) {
	atCheckouts(t, []place{overSSH}, func(s *site) {
		s.exec(s.upArgs("dev", "--dir", s.outside)...).oneLine("not empty")
		s.up("--dir", "work/fix")
		s.exec(s.upArgs("other", "--dir", "work/fix/inner")...).oneLine("another machine's")
		s.in("pwd").ok().prints(s.sshd.Home + "/work/fix")
		s.berth("rm", "dev").ok()
		if left, err := os.ReadDir(s.sshd.Home + "/work"); err != nil || len(left) > 0 || !strings.Contains(s.read(s.outside+"/file"), "original") {
			s.Fatal(left, err)
		}
	})
}
