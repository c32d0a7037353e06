// Package surface tests the module as a whole: its recorded API, its manual, and the direction of its imports.
package surface
