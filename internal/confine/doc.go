// Package confine is the init of a sandbox: it builds the boundary once, then
// starts commands inside it and ends them.
//
// Importing the package is what lets a program act as an init. The role is
// entered from a package initialiser, ahead of those of heavier packages, so
// this package must keep its imports few.
//
// One thread, the spawner, is confined exactly as commands are, and forks them
// all. The other threads stay outside the boundary to repair mounts, answer
// brokered calls and kill. The process is not dumpable, so no command can read
// or trace it.
package confine
