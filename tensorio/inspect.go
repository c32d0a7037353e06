package tensorio

import (
	"github.com/axle/axle"
	"github.com/axle/axle/internal/file/tensorfile"
)

// Contents is what a file's headers say.
type Contents struct {
	Format   string            // "npy", "npz" or "safetensors"
	Tensors  []Entry           // sorted by name
	Metadata map[string]string // safetensors only; for shards, their index's

	_ struct{}
}

// Entry describes a tensor in a file.
type Entry struct {
	Name  string
	DType axle.DType
	Shape []int
	Bytes int64 // once loaded

	// Unsupported is the file's name for a dtype that axle lacks, such as "F8_E4M3" or "<c8". DType is then zero,
	// Bytes is the size of the elements in the file, and [Load] refuses the file.
	Unsupported string

	_ struct{}
}

// Inspect lists a file from its headers alone. It refuses what [Load] would, except for a dtype that axle lacks
// and damage inside a compressed or checksummed tensor, and needs no device.
func Inspect(path string) (Contents, error) {
	scanned, err := withFile("inspect", path, tensorfile.Scan)
	c := Contents{Format: scanned.Format, Metadata: scanned.Metadata}
	for _, e := range scanned.Entries {
		entry := Entry{Name: e.Name, DType: axle.DType(e.DType), Shape: e.Shape, Bytes: int64(e.Bytes())}
		if u := e.Unsupported; u != nil {
			entry.Unsupported, entry.Bytes = u.DType, u.Bytes
		}
		c.Tensors = append(c.Tensors, entry)
	}
	return c, err
}
