package providertest

import (
	"errors"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/provider"
)

func listing(c *checker, m *berth.Machine, name string) {
	info := c.info(name)
	equal(c, "the state", info.State, "running")
	equal(c, "the lease", info.Lease.State, "active")
	equal(c, "the capabilities", info.Capabilities, m.Capabilities())
	if granted := info.Capabilities; info.Enforcement == "none" {
		equal(c, "a plain machine has streams", granted.DuplexCommandStream || granted.NativeSyncIn || granted.NativeSyncOut, false)
	}
	other := c.env
	other.Policy.Env = nil
	_, err := c.fleet.Up(c.ctx, name, other)
	c.is(err, provider.NameTaken)
	again, err := c.fleet.Up(c.ctx, name, c.env)
	c.ok(err)
	c.ok(again.Close())
	equal(c, "the machine after a second Up", c.info(name).ID, info.ID)
}

// ownFile is a word of the shell for a file that is the machine's, and not the project's.
const ownFile = `"${TMPDIR:-/tmp}/$1"`

// lasting: a job outlives its caller but not a stop, and files outlive both.
func lasting(c *checker, m *berth.Machine, name string) {
	note := unique()
	first, err := c.fleet.Attach(c.ctx, name)
	c.ok(err)
	c.sh(first, "echo kept >"+ownFile, note)
	job := c.sh(first, "sleep 300 >/dev/null 2>&1 & echo $!")
	c.ok(first.Close())
	if m.Capabilities().PersistentProcessSessions {
		equal(c, "a job outlives its caller", c.alive(m, job), true)
	}

	cmd := c.script(m, "echo started; exec sleep 300")
	c.hold(cmd)
	c.ok(c.fleet.Stop(c.ctx, name))
	equal(c, "a command that was cut off succeeds", cmd.Wait() == nil, false)
	equal(c, "the state after Stop", c.info(name).State, "stopped")
	c.ok(c.fleet.Stop(c.ctx, name))

	equal(c, "the file after resuming", c.sh(m, "cat "+ownFile+" && rm "+ownFile, note), "kept")
	equal(c, "the job after resuming", c.sh(m, `grep -s '(sleep) [^Z]' "/proc/$1/stat" || :`, job), "")
	equal(c, "the policy's variable after resuming", c.sh(m, `echo "$PROVIDERTEST"`), "a 'b' $c")
	equal(c, "the state after resuming", c.info(name).State, "running")
}

// removal: a machine goes, and its neighbour and its directory stay.
func removal(c *checker, neighbour *berth.Machine, _ string) {
	dir := c.dir(neighbour)
	m, name := c.up()
	cmd := c.script(m, "echo started; exec sleep 300")
	c.hold(cmd)
	c.ok(c.fleet.Remove(c.ctx, name))
	equal(c, "a command that was cut off succeeds", cmd.Wait() == nil, false)
	equal(c, "the listing", c.info(name).Name, "")
	equal(c, "a command in a machine that is gone succeeds", m.Command(c.ctx, "true").Run() == nil, false)
	c.is(c.fleet.Remove(c.ctx, name), provider.UnknownMachine)
	c.sh(neighbour, `test -d "$1"`, dir)
}

func (c *checker) acquire(claim berth.Claim) *berth.Lease {
	c.Helper()
	l, err := c.fleet.Acquire(c.ctx, c.env, claim)
	c.ok(err)
	c.removeLater(l.Machine, l.MachineID)
	return l
}

func leases(c *checker, shared *berth.Machine, _ string) {
	c.env.Reusable = true
	note := unique()
	claim := berth.Claim{Run: "first", Agent: "providertest", Task: note, Policy: berth.ReuseByEnvironment}
	first := c.acquire(claim)
	equal(c, "the origin", first.Origin, "created")
	reusable := first.Machine.Capabilities().ReusableLeases
	equal(c, "reuse", reusable, shared.Capabilities().ReusableLeases)
	if reusable {
		c.sh(first.Machine, "echo kept >"+ownFile, note)
	}
	c.ok(first.Release(c.ctx))

	claim.Run = "second"
	second := c.acquire(claim)
	if equal(c, "the machine is the same", second.MachineID == first.MachineID, reusable); reusable {
		equal(c, "the origin", second.Origin, "resumed")
		equal(c, "the first run's file", c.sh(second.Machine, "cat "+ownFile, note), "kept")
	}
	c.ok(second.Fail(c.ctx, "on purpose"))
	info, err := second.Info()
	c.ok(err)
	equal(c, "the end of a run that failed", info.State+" "+info.Cleanup, "failed success")
	equal(c, "the listing", c.info(first.MachineID).Name+c.info(second.MachineID).Name, "")
}

// timeToLive: the machine ends itself, with no sweep, or else refuses to be made.
func timeToLive(c *checker, _ *berth.Machine, _ string) {
	var cmd *berth.Cmd
	var name string
	// A slow provider needs a longer life.
	for c.env.TTL = 2 * time.Second; cmd == nil; c.env.TTL *= 2 {
		name = unique()
		began := time.Now()
		m, err := c.fleet.Up(c.ctx, name, c.env)
		if errors.Is(err, errors.ErrUnsupported) {
			equal(c, "the listing after a refusal", c.info(name).Name, "")
			return
		}
		if err == nil {
			c.removeLater(m, name)
			cmd = m.Command(c.ctx, "sleep", "300")
			err = cmd.Start()
		}
		if err != nil && time.Since(began) > c.env.TTL && c.ctx.Err() == nil {
			cmd, err = nil, nil
		}
		c.ok(err)
	}
	if err := cmd.Wait(); err == nil || c.ctx.Err() != nil {
		c.Fatalf("the command outlived the machine's time: %v", err)
	}
	c.eventually("the listing to say so", func() bool { return c.info(name).State == "expired" })
	_, err := c.fleet.Attach(c.ctx, name)
	c.is(err, provider.Expired)
	_, err = c.fleet.Collect(c.ctx)
	c.ok(err)
	equal(c, "the listing after Collect", c.info(name).Name, "")
}
