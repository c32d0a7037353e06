// Package soak runs package workload on every engine at once, and checks that what the process holds levels off.
// It is all tests: a few seconds by default, and as long as asked through scripts/soak.
package soak
