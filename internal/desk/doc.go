// Package desk is the process of berth's that runs a machine's desktop: it starts the display, the
// window manager and the bus, and serves package deskwire. It is confined like any command, so
// what it parses of theirs, and what it starts, stays inside the boundary.
//
// Importing the package is what lets a program act as that process.
package desk
