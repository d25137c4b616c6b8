// Package broker decides the system calls that neither Landlock nor a
// namespace can, through seccomp notification. On a recent kernel with
// namespaces there are none.
//
// A caller can change its memory and its descriptors while it waits. So a call
// is handed back to the kernel only when that is safe whatever they then hold.
// Otherwise the broker copies the arguments, pins what they name, checks that,
// and makes the call itself.
package broker
