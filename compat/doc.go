// Package compat holds berth to its two promises: a program that was written against a
// release keeps working in every later one, and what a release has stored opens whole in
// every later one. docs/install.md says how to add to the lists and the saved states.
package compat
