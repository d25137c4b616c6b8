package desk

import "github.com/berth-sh/berth/internal/codec"

// Role is the argv[0] that makes this program run a desktop. Descriptor 0 is a socket for package
// control, on which it takes a Plan, sends a Report, and then takes Visits.
const Role = "berth-desktop"

// Plan says what to start.
type Plan struct {
	Width, Height int
	// SharedNetwork is set if the host's abstract sockets, and so its displays' names, are the machine's too.
	SharedNetwork bool
	InContainer   bool
}

// Code implements [codec.Value].
func (p *Plan) Code(c *codec.Coder) {
	codec.Int(c, &p.Width)
	codec.Int(c, &p.Height)
	codec.Bool(c, &p.SharedNetwork)
	codec.Bool(c, &p.InContainer)
}

// Report says that the desktop is ready, unless it has a Problem.
type Report struct {
	// Env is what a program needs in order to appear on it.
	Env     []string
	Problem string
}

// Code implements [codec.Value].
func (r *Report) Code(c *codec.Coder) {
	codec.Strings(c, &r.Env)
	codec.String(c, &r.Problem)
}

// Visit comes with a socket to a caller.
type Visit struct {
	// Env is that of a command, for the programs that the caller opens.
	Env []string
}

// Code implements [codec.Value].
func (v *Visit) Code(c *codec.Coder) { codec.Strings(c, &v.Env) }
