package qnn

import (
	"errors"

	"github.com/axle/axle/internal/file/mapped"
)

// withMapped lends use the content of a file.
func withMapped(path string, use func([]byte) error) error {
	f, err := mapped.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if len(f.Data) == 0 {
		return errors.New("the file is empty")
	}
	return use(f.Data)
}
