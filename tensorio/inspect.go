package tensorio

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/tensorfile"
)

// Contents is what a file's headers say.
type Contents struct {
	Format   string            // "npy", "npz" or "safetensors"
	Tensors  []Entry           // sorted by name
	Metadata map[string]string // safetensors only

	_ struct{}
}

// Entry describes a tensor in a file.
type Entry struct {
	Name  string
	DType axle.DType
	Shape []int
	Bytes int64 // once loaded

	_ struct{}
}

// Inspect lists a file from its headers alone. It refuses what [Load] would, except for damage
// inside a compressed or checksummed tensor, and needs no device.
func Inspect(path string) (Contents, error) {
	scanned, err := withFile("inspect", path, tensorfile.Scan)
	c := Contents{Format: scanned.Format, Metadata: scanned.Metadata}
	for _, e := range scanned.Entries {
		c.Tensors = append(c.Tensors, Entry{Name: e.Name, DType: axle.DType(e.DType), Shape: e.Shape, Bytes: int64(e.Bytes())})
	}
	return c, err
}
