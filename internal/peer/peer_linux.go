// Package peer judges the process at the other end of a loopback connection.
//
// A server that runs commands must not serve a sandbox that shares the host's
// network, or that sandbox could have the server act for it outside.
package peer

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/lineage"
	"github.com/berth-sh/berth/internal/sockdiag"
)

// Check returns why the client at remote, which is connected to local, is not
// this user's or is more confined than this process.
func Check(local, remote netip.AddrPort) error {
	uid, inode, err := findSocket(remote, local)
	if err != nil {
		return err
	}
	if int(uid) != os.Geteuid() {
		return fmt.Errorf("the client belongs to user %d, and the server to user %d", uid, os.Geteuid())
	}
	own, err := ownStandard()
	if err != nil {
		return fmt.Errorf("cannot tell how the server itself is confined: %w", err)
	}
	if err = own.judge(inode); own.shortage != nil {
		return fmt.Errorf("cannot tell how the client is confined: %w", own.shortage)
	}
	return err
}

func (own *standard) judge(inode uint32) error {
	holders, hidden := own.findHolders("socket:[" + strconv.FormatUint(uint64(inode), 10) + "]")
	judged := false
	for _, pid := range holders {
		how, alive := own.exceededBy(pid)
		if how != "" {
			return fmt.Errorf("the client, process %d, is more confined than the server: it has %s", pid, how)
		}
		judged = judged || alive
	}
	if judged {
		return nil
	}
	return own.checkEveryone(hidden)
}

// findSocket returns the owner of the connected socket from self to other.
func findSocket(self, other netip.AddrPort) (uid, inode uint32, err error) {
	const established = 1 << 1
	swap := func(port uint16) uint32 { return uint32(port>>8 | port<<8) }
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		address := func(b []byte) netip.Addr {
			if family == unix.AF_INET {
				return netip.AddrFrom4([4]byte(b))
			}
			return netip.AddrFrom16([16]byte(b)).Unmap()
		}
		// struct inet_diag_req_v2, answered by struct inet_diag_msg.
		request := []uint32{family | unix.IPPROTO_TCP<<8, established, swap(self.Port()) | swap(other.Port())<<16, 13: 0}
		err = sockdiag.Dump(request, func(m []byte) {
			if sockdiag.Word(m[4:]) == request[2] && address(m[8:]) == self.Addr().Unmap() && address(m[24:]) == other.Addr().Unmap() {
				uid, inode = sockdiag.Word(m[64:]), sockdiag.Word(m[68:])
			}
		})
		if inode != 0 {
			return uid, inode, nil
		}
		if err != nil && family == unix.AF_INET {
			return 0, 0, fmt.Errorf("cannot ask the kernel whose the client is: %w", err)
		}
	}
	return 0, 0, errors.New("the client is not on this host")
}

func (own *standard) processes() (pids []int) {
	names, err := fspath.Names("/proc")
	_ = own.note(err)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func proc(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// findHolders returns the processes that have a socket open, and those whose
// descriptors cannot be seen.
func (own *standard) findHolders(socket string) (holders, hidden []int) {
	for _, pid := range own.processes() {
		switch held, err := holds(pid, socket); {
		case held:
			holders = append(holders, pid)
		case errors.Is(own.note(err), unix.EACCES) || errors.Is(err, unix.EPERM):
			hidden = append(hidden, pid)
		}
	}
	return holders, hidden
}

func holds(pid int, socket string) (bool, error) {
	dir, err := unix.Open(proc(pid)+"/fd", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, err
	}
	defer unix.Close(dir)
	var target [64]byte
	for name := range fspath.Entries(dir) {
		n, err := unix.Readlinkat(dir, name, target[:])
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return false, err
		}
		if string(target[:max(n, 0)]) == socket {
			return true, nil
		}
	}
	return false, nil
}

// checkEveryone judges a client that hides from debuggers, as any process may. It
// passes only if each process of this user that could have connected would.
func (own *standard) checkEveryone(hidden []int) error {
	plausible := false
	for _, pid := range own.processes() {
		if !own.couldConnect(pid) {
			continue
		}
		how, alive := own.exceededBy(pid)
		if how != "" {
			return fmt.Errorf("the client cannot be inspected, and could be process %d, which has %s", pid, how)
		}
		name, err := os.ReadFile(proc(pid) + "/cmdline")
		if _ = own.note(err); alive && slices.Contains(hidden, pid) && string(name) != initproc.Name+"\x00" {
			plausible = true
		}
	}
	if !plausible {
		return errors.New("the client is no process that the server can see")
	}
	return nil
}

func (own *standard) couldConnect(pid int) bool {
	status, err := own.readStatus(proc(pid))
	return err == nil && status.hasUser(os.Geteuid()) && !status.isKernel() && own.sharesNetwork(pid) && lineage.Beyond(pid) != lineage.Offline
}
