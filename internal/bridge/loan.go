package bridge

import "github.com/axle/axle/internal/multicore"

// Loan is a foreign library's own handle to the memory of a *dlpack.Array.
type Loan struct {
	Handle uintptr
	Free   func(handle uintptr)
}

// Lend returns the handle that lend made of an array on the first call. The array keeps it until it closes,
// which spares each later call an export. The caller releases the lease. Package dlpack sets this function.
var Lend func(array any, lend func(array any) (Loan, error)) (handle uintptr, held *multicore.Lease, err error)

// Protect makes a *dlpack.Array read-only, before anyone else has it. Package dlpack sets this function.
var Protect func(array any)

// ReadyOn sets the stream of a *dlpack.Array on a GPU, before anyone else has it. Package dlpack sets this function.
var ReadyOn func(array any, stream uintptr)
