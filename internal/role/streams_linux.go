package role

import (
	"os"
	"syscall"
)

// Ends are one side of a worker's control channel, stdout and stderr.
type Ends [3]*os.File

// Streams returns both sides. Only ours do not block.
func Streams() (ours, theirs Ends, err error) {
	for i := range ours {
		var pair [2]int
		if i == 0 {
			pair, err = syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		} else {
			err = syscall.Pipe2(pair[:], syscall.O_CLOEXEC)
		}
		if err != nil {
			ours.Close()
			theirs.Close()
			return Ends{}, Ends{}, os.NewSyscallError("pipe", err)
		}
		_ = syscall.SetNonblock(pair[0], true)
		ours[i], theirs[i] = os.NewFile(uintptr(pair[0]), "worker"), os.NewFile(uintptr(pair[1]), "host")
	}
	return ours, theirs, nil
}

// Close closes all three.
func (e Ends) Close() {
	for _, f := range e {
		_ = f.Close() // nil is harmless
	}
}
