package atomicfile

import "os"

// hold has nothing to do: Windows does not remove a file that is open.
func hold(*os.File) {}

func removeUnlessHeld(path string) { _ = os.Remove(path) }
