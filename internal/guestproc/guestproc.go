// Package guestproc starts this program again, as the guest of a machine on this host. It imports
// next to nothing, so that the first of all package initialisers can use it.
package guestproc

import "os"

const (
	flag = "--berth-guest" // as in package provider
	// Verb follows the flag.
	Verb = "resident"
	// The machine's directory comes next, for ps to show. A guest from Prestart has blanks until it knows.
	blank = ' '
)

// IsGuest reports whether this process was started as one, and whether by a command that
// the user ran a moment ago.
func IsGuest() (is, byCommand bool) {
	is = len(os.Args) == 4 && os.Args[1] == flag && os.Args[2] == Verb
	return is, is && os.Args[3] != "" && os.Args[3][0] == blank
}
