package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
)

// undoScript is a program that runs a script in "dev" and undoes it, through the SDK.
func undoScript(script string) error {
	ctx, fleet := context.Background(), berth.NewFleet(berth.FleetOptions{})
	m, err := fleet.Attach(ctx, "dev")
	if err != nil {
		return err
	}
	saved, saveErr := m.Checkpoint(ctx, "")
	runErr := m.Command(ctx, "sh", "-c", script).Run()
	_, diffErr := m.Diff(ctx, 0, os.Stdout)
	undone, undoErr := m.Undo(ctx, saved.ID, berth.UndoOptions{})
	all, listErr := m.Checkpoints(ctx)
	fmt.Fprintf(os.Stderr, "%d changes, %d checkpoints\n", len(undone.Changes), len(all))
	return errors.Join(saveErr, runErr, diffErr, undoErr, listErr, m.Close(), fleet.Close())
}

func TestTheSDKUndoesACommandInAMachine(t *testing.T) {
	at(t, everyPlace, func(s *site) {
		s.sh(dirtyTree + "; git init -q --template= lib; head -c 3000000 /dev/urandom >lib/large").ok()
		s.must(os.Symlink(scratch+"/bin/berth", s.dir+"/undo-script"))
		s.up()
		before := s.sh(listTree).ok().out
		r := s.exec(s.dir+"/undo-script", mischief+"; rm -r lib").ok().says("8 changes, 2 checkpoints")
		s.sh(listTree).prints(strings.TrimSpace(before))
		s.write("../patch", r.out)
		s.sh("git apply ../patch && cat new/f && ! test -e lib/large").ok().prints("x")

		if s.provider == "docker" {
			s.sh("berth undo").oneLine("`berth undo --on dev`")
			s.sh("berth log").ok().says("`berth log --on dev`")
			s.sh("git commit -q --allow-empty -m more; berth undo --on dev -n").ok().says("HEAD has moved")
		}

		// A project's checkpoints outlast a local machine. Another's go with it.
		stores := func() int {
			found, _ := filepath.Glob(s.home + "/.local/state/berth/checkpoints/*")
			return len(found)
		}
		had := stores()
		if s.sh("berth rm dev").ok(); had != 1 || (stores() == 1) != (s.provider == "local") {
			s.Fatalf("there were %d stores, and %d remain", had, stores())
		}
	})
}

func TestCheckpointsOfAMachineLeaveOutWhatItsPolicyDenies(t *testing.T) {
	at(t, everyProvider, func(s *site) {
		s.sh(dirtyTree).ok()
		s.write("keys/a", secret)
		s.write("d/gone.env", secret)
		s.write("d/kept.env", secret)
		s.write(".vscode/tasks.json", "1")
		// The user's own checkpoint has them, and a local machine shares that.
		s.sh("berth checkpoint").ok()
		s.up("--deny", s.path("keys"), "--deny", "**/*.env")
		s.sh("berth checkpoint --on dev").ok()
		s.sh("berth stop dev; rm d/gone.env; echo changed >d/kept.env; echo changed >keys/a").ok()
		before := s.sh(listTree).ok().out
		s.in(mischief).ok()
		s.write(".vscode/tasks.json", "2")

		if control := s.sh("berth diff 1").ok(); !leaked(control) {
			s.Fatalf("without the policy, the diff should show them: %v", control)
		}
		for _, command := range []string{"diff 1", "diff --stat", "undo --dry-run 1"} {
			r := s.sh("berth " + command + " --on dev").ok()
			if all := r.out + r.err; leaked(r) || strings.Contains(all, "keys") || strings.Contains(all, ".env") || !strings.Contains(r.out, "tracked") {
				s.Fatalf("%s: %v", command, r)
			}
		}
		s.sh("berth undo 1 --on dev").ok().says("read-only: .vscode/tasks.json", "undid 6 changes", " --on dev` takes")
		s.write(".vscode/tasks.json", "1")
		s.sh(listTree).prints(strings.TrimSpace(before))
		s.in("cat keys/a d/kept.env").fails().prints("")
	})
}

func TestAPlainMachineHasNoCheckpoints(t *testing.T) {
	on(t, onAsRoot, func(f *fixture) {
		sshd := testhost.OwnSSH(f, testhost.SSHDOptions{NoExec: true})
		f.env = append(f.env, "BERTH_GUEST="+testhost.Guest(f))
		f.Cleanup(func() { f.sh("berth rm plain").ok() })
		f.exec("berth", "up", "plain", "--provider", "ssh", "--host", sshd.Host, "--ssh-config", sshd.Config, "--dir", f.project, "--unconfined").ok()
		f.sh("berth checkpoint --on plain").oneLine("checkpoints need berth in the machine")
	})
}

func TestCheckpointsOfAMachinesOwnCheckout(t *testing.T) {
	atCheckouts(t, everyProvider, func(s *site) {
		s.sh("echo 1 >f; git add f; git commit -qm second").ok()
		s.up()
		s.sh("berth checkpoint --on dev").ok().prints("1")
		s.in("echo 2 >f; echo 2 >new").ok()
		s.sh("echo mine >f; berth undo --on dev; cat f; berth log --json").ok().says("undid 2 changes").prints("mine\n[]")
		s.in("git status --porcelain; cat f").ok().prints("1")
	})
}
