package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/guestproc"
	"github.com/berth-sh/berth/internal/remote"
	"github.com/berth-sh/berth/internal/resident"
	"github.com/berth-sh/berth/provider"
)

func init() {
	if len(os.Args) < 3 || os.Args[1] != provider.GuestFlag {
		return
	}
	// Package initialisers are locked to a thread, which makes each handover wake two.
	code := make(chan int)
	go func() { code <- play(os.Args[2], os.Args[3:]) }()
	unix.Exit(<-code) // not os.Exit, whose hooks belong to the program that embeds berth
}

func play(role string, args []string) int {
	var err error
	switch {
	case role == remote.Role:
		return remote.Main()
	case role == guestproc.Verb:
		err = serveResident()
	case role == "serve" && len(args) == 1:
		err = serveContainer(args[0])
	case role == guestconfig.PodRole && len(args) == 1:
		err = servePod(args[0])
	case role == guestconfig.HaltRole:
		err = haltPod()
	case role == "attach":
		err = attach()
	default:
		err = fmt.Errorf("unknown role %q", role)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "berth:", err)
		return 1
	}
	return 0
}

// containerSocket is abstract, so that commands cannot take its name away.
var containerSocket = &net.UnixAddr{Net: "unix", Name: "@berth-guest"}

// attach hands stdin and stdout to the guest in this container, which may be starting.
func attach() error {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	conn, err := net.DialUnix("unix", nil, containerSocket)
	for deadline := time.Now().Add(10 * time.Second); errors.Is(err, unix.ECONNREFUSED) && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
		conn, err = net.DialUnix("unix", nil, containerSocket)
	}
	if err == nil {
		err = resident.Greet(conn, os.Stdin, os.Stdout)
	}
	if err != nil {
		return fmt.Errorf("berth in the container does not answer: %w", err)
	}
	_, _ = io.Copy(io.Discard, conn)
	return nil
}
