// Package faults tests, through the public API, what axle does when its files, caches or devices are taken away.
// Failures of native calls are tested beside each binding, with workload.Sweep.
package faults
