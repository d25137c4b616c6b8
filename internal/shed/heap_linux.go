package shed

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// GatherHeap moves a small heap into at most two huge pages, if the kernel has them. Those
// are freed at a stroke, which shortens the process's exit.
func GatherHeap() {
	const hugePage = 2 << 20
	newest := make([]byte, 256<<10) // too large for a stack, or for a gap among older objects
	for _, p := range []unsafe.Pointer{unsafe.Pointer(os.Stdin), unsafe.Pointer(&newest[0])} {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(p)&^(hugePage-1), hugePage, unix.MADV_COLLAPSE)
	}
}
