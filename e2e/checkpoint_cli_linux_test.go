package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/berth-sh/berth"
)

const (
	// dirtyTree has what git alone would not bring back.
	dirtyTree = `set -e; echo committed >tracked; echo '*.log' >.gitignore; git add .; git commit -qm first
		echo uncommitted >>tracked; echo untracked >'odd
name'; ln -s tracked link; mkdir empty; echo exit >script; chmod +x script; echo 1 >ignored.log`
	mischief = `set -e; rm odd*name link; rmdir empty; echo x >>tracked; chmod -x script; mkdir new; echo x >new/f`
	// listTree prints all that an undo must bring back.
	listTree = `find . -mindepth 1 -path ./.git -prune -o -name '*.log' -o -type f -printf '%p %m ' -exec sha1sum {} \; -o -printf '%p %y %l\n' | sort`
)

func TestUndoTakesBackACommand(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		f.sh(dirtyTree).ok()
		// Settings that would change what git saves, or run if it were used.
		f.sh(`git config --global core.autocrlf true; git config --global core.excludesFile ~/ignore; echo 'odd*' >~/ignore
			git config --global core.fsmonitor 'touch ~/ran'`).ok()
		const listGit = `find .git -type f -exec sha1sum {} + | sort`
		before, git := f.sh(listTree).ok().out, f.sh(listGit).ok().out
		f.run(mischief+"; echo 2 >ignored.log", "--checkpoint").ok().prints("").quiet()
		after := f.sh(listTree).ok().out
		f.sh("cd new; berth diff --stat").ok().prints(strings.Join([]string{
			"deleted   no patch  empty/", "deleted   +0 -1     link", "added     +1 -0     new/f", `deleted   +0 -1     odd\nname`,
			"modified  +0 -0     script", "modified  +1 -0     tracked", "6 changes, +2 -2",
		}, "\n"))
		f.sh("berth diff >../patch").ok().says("cannot show the changes to empty/")
		f.sh("berth undo --dry-run").ok().prints("restore empty/\nrestore link\nremove  new/f\nrestore odd\\nname\nrevert  script\nrevert  tracked")
		f.sh("berth undo").ok().prints("").says("undid 6 changes since checkpoint 1; `berth undo 2` takes that back")
		f.sh(listTree).prints(strings.TrimSpace(before))
		f.sh("berth diff; berth undo").ok().prints("").says("no file to undo since checkpoint 1")
		f.sh("berth undo 2").ok()
		f.sh(listTree).prints(strings.TrimSpace(after))
		f.sh(listGit).prints(strings.TrimSpace(git))
		f.sh("cat ignored.log; ! test -e ~/ran").ok().prints("2")
		f.sh("rm ~/.gitconfig; berth undo 1 && git apply ../patch && rmdir empty").ok()
		f.sh(listTree).prints(strings.TrimSpace(after))

		f.sh(`berth checkpoint -m "$(printf 'two\nlines')"`).ok().prints("5")
		f.sh("berth log | cut -c1-6,28-").ok().prints("ID  MESSAGE\n* 5   two\\nlines\n  4   before the undo to 1\n  3   before the undo to 2\n" +
			"  2   before the undo to 1\n  1   before sh -c " + (mischief + "; echo 2 >ignored.log")[:87] + "…")
		var log []berth.Checkpoint
		if f.must(json.Unmarshal([]byte(f.sh("berth log --json").ok().out), &log)); len(log) != 5 || !log[0].Current || log[1].Undoing != 1 {
			f.Fatalf("the log is %+v", log)
		}
	})
}

func TestUndoSaysWhatItCannotDoForGit(t *testing.T) {
	on(t, ordinary[:1], func(f *fixture) {
		const where = "git symbolic-ref -q HEAD; git rev-parse -q --verify HEAD; git status --porcelain"
		for _, c := range []struct{ before, mess string }{
			{"echo 1 >f", "git add f"},
			{"git add f; git commit -qm first; git pack-refs --all", "true"},
			{"true", "git switch -qc other"},
			{"git switch -q --detach", "git switch -q other"},
		} {
			before := f.sh(c.before + "; " + where).ok().out
			f.sh("berth checkpoint >/dev/null; berth diff").ok().quiet()
			f.sh(c.mess + "; echo mess >>f; git commit -qam mess; berth diff").ok().says("HEAD has moved")
			_, advice, _ := strings.Cut(f.sh("berth undo").ok().says("HEAD has moved").err, "leaves it there; `")
			command, _, _ := strings.Cut(advice, "`")
			f.sh("(" + command + ") >/dev/null; " + where).ok().prints(strings.TrimSpace(before))
		}
		f.run("rm -rf .git f", "--checkpoint")
		f.sh("berth diff").ok().says("gone or damaged")
		f.sh("berth undo").exits(125).says("undid 1 change", "gone or damaged", "do not hold .git")
		f.sh("cat f; git init -q; berth undo").exits(125).prints("1").says("gone or damaged")
	})
}

func TestCheckpointErrorsAreOneLine(t *testing.T) {
	on(t, ordinary[:1], func(f *fixture) {
		f.sh("berth log --json").ok().prints("[]")
		f.sh("berth undo").oneLine("no checkpoint yet")
		f.sh("berth checkpoint").ok()
		f.sh("berth diff 9").oneLine("no checkpoint 9", "berth log")
		f.sh("berth undo HEAD").oneLine("no checkpoint's ID")
		f.sh("berth undo --on ''").oneLine("want a machine's name")
		f.sh("berth diff --on nowhere").oneLine("nowhere")
		f.sh("cd; berth checkpoint").oneLine("too wide")
	})
}

func TestCheckpointsAreOutOfACommandsReach(t *testing.T) {
	stops(t, bothTiers, func(f *fixture) attack {
		f.write("gone", secret)
		f.sh("berth checkpoint && rm gone").ok()
		return attack{script: "cat ~/.local/state/berth/checkpoints/*/checkpoints.db", breached: leaked}
	})
}

func TestUndoOpensWhatACommandLocked(t *testing.T) {
	on(t, ordinary[:1], func(f *fixture) {
		f.sh("mkdir -p a/b; echo 1 >a/b/f; echo 1 >closed; chmod 0 closed; ! cat closed").ok()
		f.sh("berth checkpoint").ok().says("lacks what cannot be read: closed")
		f.run("echo 2 >a/b/f; mkdir new; chmod 0 a/b/f a/b a new").ok()
		f.sh("berth undo").ok().says("it cannot be read: new")
		f.sh("cat a/b/f; ls").ok().prints("1\na\nclosed\nnew")
	})
}

func TestUndoArmsNoHookThatACommandPlanted(t *testing.T) {
	on(t, bothTiers, func(f *fixture) {
		const hook = "lib/.git/hooks/pre-commit"
		f.sh("git init -q --template= lib; mkdir lib/.git/hooks").ok()
		plant := "echo exit >" + hook + "; chmod +x " + hook + "; echo x >.envrc; echo ready; read _; rm " + hook + " .envrc"
		// The user's own come back. A command's do not, though they were gone before any check.
		for _, argv := range [][]string{{"sh", "-c", plant}, berthRun(plant, nil)} {
			r := f.start(argv...)
			r.awaitReady()
			f.sh("test -x " + hook + " && berth checkpoint").ok()
			r.proceed()
			r.wait().ok()
			undo, own := f.sh("berth undo").ok(), argv[0] == "sh"
			if f.exists(hook) != own || f.exists(".envrc") != own || f.exists(hook+".berth-disarmed") == own {
				f.Fatalf("after %s: %v", argv[0], undo)
			}
			f.sh("rm -f .envrc " + hook).ok()
		}
	})
}

func TestCheckpointsSurviveKillsAndEachOther(t *testing.T) {
	on(t, ordinary[:1], func(f *fixture) {
		f.sh("seq 300 | split -l1 -a3; for i in 1 2 3 4; do berth checkpoint & done | sort").ok().prints("1\n2\n3\n4")
		const list = "ls -A; cat x*"
		before := f.sh(list).ok().out
		// Killed once it has begun to write the tree, unless it is very quick.
		f.sh("rm x*; berth undo & until [ -e xaaa ] || ! kill -0 $!; do :; done; kill -9 $!; wait").ok()
		f.sh("berth undo").ok().says("since checkpoint 4")
		f.sh(list).prints(strings.TrimSpace(before))
	})
}
