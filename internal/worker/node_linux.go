package worker

import (
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/frame"
)

// runNode runs Node to its end. Its descriptor 3 is the control channel, 4 leads to the
// compiler, and 5 has the bundled script.
func runNode(node, bootstrap string, heapMB int) (status int, _ error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	compiler, asker := os.NewFile(uintptr(ends[0]), "compiler"), os.NewFile(uintptr(ends[1]), "compiler")
	bundled, feed, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(node, "--max-old-space-size="+strconv.Itoa(heapMB), bootstrap)
	if bootstrap == "" {
		cmd.Args = append(cmd.Args[:2], "-e", `(0,eval)(fs.readFileSync(5,"utf8"))`)
	}
	// This process keeps the channel too, so that it ends only once there is an exit status.
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, []*os.File{os.Stdin, asker, bundled}
	cmd.Env = []string{}
	for _, name := range []string{"PATH", "TMPDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM) // Node gets it too, and decides
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		_, _ = io.WriteString(feed, script("node")+"("+script("core")+","+script("trace")+")")
		_ = feed.Close()
		time.AfterFunc(nodeStart, warmCompiler)
		if source, err := frame.Read(compiler, nil, math.MaxUint32); err == nil {
			_, _ = io.WriteString(compiler, compile(string(source)))
		}
		_ = compiler.Close()
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if ended, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); ended.Signaled() {
		return 128 + int(ended.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
