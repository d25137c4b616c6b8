// Package initproc starts this program again, as the init of a sandbox. It imports
// next to nothing, so that the first of all package initialisers can use it.
package initproc

const (
	// Name is the argv[0] that makes the program act as an init.
	Name = "berth-init"
	// ControlFD is the init's end of its socket.
	ControlFD = 3
	// Self names this program.
	Self = "/proc/self/exe"
)

// Kind is what must be known of a sandbox before its init starts.
type Kind struct {
	// Namespaces gives it its own, and Offline one for the network as well.
	Namespaces, Offline bool
	// Kept says that this program keeps sandboxes, and may have run for days.
	Kept bool
}
