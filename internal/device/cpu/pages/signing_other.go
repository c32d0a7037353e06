//go:build !darwin

package pages

// checkUnsignedCode has nothing to find out: other systems refuse to seal a page that they would not run.
func checkUnsignedCode() error { return nil }
