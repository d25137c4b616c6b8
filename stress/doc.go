// Command stress puts berth under load and faults, and fails if anything is lost or left.
//
//	go run ./stress [-only SCENARIO,...] [-tier TIER] [-seed N] [-scale X] [-deadline D]
//
// It builds berth, and runs each scenario in PID and mount namespaces of its own, with a home
// directory of its own. See docs/stress.md.
package main
