package cli

import (
	"fmt"
	"syscall"
)

// checkDescriptors forestalls the crash with which Go ends a program that has none for its poller.
func checkDescriptors() error {
	const fewest = 16
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil && limit.Cur < fewest {
		return fmt.Errorf("%w: `ulimit -n` is %d; raise it", syscall.EMFILE, limit.Cur)
	}
	return nil
}
