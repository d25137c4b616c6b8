package initproc

import (
	"os"
	"strconv"
	"syscall"
)

// rebindVariable has the init first execute itself from its own mount namespace.
const rebindVariable = "BERTH_REBIND"

// IsInit reports whether this process was started as an init.
func IsInit() bool { return len(os.Args) == 1 && os.Args[0] == Name }

func init() {
	if IsInit() && os.Getenv(rebindVariable) != "" && os.Unsetenv(rebindVariable) == nil {
		rebind()
	}
}

// rebind executes this program again, through the mount that this namespace has for its file.
//
// The init was started through berth's /proc/self/exe, which leads to the host's own, writable
// mount. A command that is "/proc/self/exe" would inherit that, and any other could then
// change the file's mode through /proc. rebind returns if the file has no name any more.
func rebind() {
	const pathOnly = 0x200000 // O_PATH
	path, _ := os.Readlink(Self)
	fd, err := syscall.Open(path, pathOnly|syscall.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer syscall.Close(fd)
	var found syscall.Stat_t
	if syscall.Fstat(fd, &found) == nil && isSelf(&found) {
		_ = syscall.Exec("/proc/self/fd/"+strconv.Itoa(fd), []string{Name}, os.Environ())
	}
}
