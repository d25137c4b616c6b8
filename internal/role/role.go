// Package role is the command line that makes this program a worker of package code, and
// starts one that needs no sandbox. It imports little, so that an early initialiser can use it.
package role

import "strconv"

const (
	// Name is a worker's argv[0]. Its stdin is the control channel.
	Name = "berth-code"
	// Fatal begins the last words of one that could not confine itself.
	Fatal = Name + ": cannot confine itself: "
	// DefaultHeapMB is the HeapMB of most.
	DefaultHeapMB = 512
)

// Role says what a worker does.
type Role struct {
	HeapMB int
	// Sealed makes it give up every system call that an engine can do without.
	Sealed bool
	// Spare says that it is started before there is a program for it.
	Spare bool
	// Node, if set, is the path of the engine, and Bootstrap of its script.
	Node, Bootstrap string
}

// Args returns the arguments after Name.
func (r Role) Args() []string {
	return []string{strconv.Itoa(r.HeapMB), strconv.FormatBool(r.Sealed), strconv.FormatBool(r.Spare), r.Node, r.Bootstrap}
}

// Parse reports whether a command line is a worker's.
func Parse(argv []string) (r Role, ok bool) {
	if len(argv) != 6 || argv[0] != Name {
		return r, false
	}
	heapMB, err := strconv.Atoi(argv[1])
	return Role{HeapMB: heapMB, Sealed: argv[2] != "false", Spare: argv[3] == "true", Node: argv[4], Bootstrap: argv[5]}, err == nil
}

// Environ spares a worker's runtime work that it has no use for.
func Environ() []string {
	return []string{"GOMAXPROCS=1", "GODEBUG=containermaxprocs=0,updatemaxprocs=0,decoratemappings=0"}
}
