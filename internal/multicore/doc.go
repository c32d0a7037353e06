// Package multicore has the concurrency primitives that keep small calls fast on many cores: counters that are sharded
// by core, a mutex that spins before it sleeps, parallel loops and copies, and ways to close what is still in use.
package multicore
