package qnn

import (
	"fmt"

	"github.com/axle/axle/internal/native/qnnapi"
)

// Error is a failure that QNN reported, for errors.As. Its fields are:
//
//	Function string   // such as "graphExecute"
//	Code     int      // such as 6000
//	Name     string   // such as "QNN_GRAPH_ERROR_INVALID_ARGUMENT"; empty for a code that is not known
//	Advice   string   // the likely cause and cure, for the common codes
//	Log      []string // the errors that the library logged during the call
//
// Where the code means as much, it also matches axle's ErrUnsupported, ErrUnavailable, ErrOutOfMemory or ErrDeviceLost.
type Error = qnnapi.Error

// failed says what was being done, and passes nil through.
func failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("axle: %s: %w", doing, err)
}
