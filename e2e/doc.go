// Package e2e tests the berth command as its users run it: with real processes,
// in both tiers, as root and as an ordinary user, on several versions of
// Landlock. It has only tests.
package e2e
