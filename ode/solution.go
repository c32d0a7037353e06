package ode

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
)

// Solution is what [Solve] gives. If its arguments were wrong, each tensor carries the error.
type Solution struct {
	Y       *axle.Tensor // [len(times) shape...]: the state at each time, or NaN where the solver did not get
	Status  *axle.Tensor // an Int32 scalar: zero, or a [Failure]
	Steps   *axle.Tensor // an Int32 scalar: the steps tried, rejected ones included
	Reached *axle.Tensor // the time at which the solver stopped

	call *call
	_    struct{}
}

// ForDerivatives returns the second solve, from which first derivatives come. It integrates the sensitivities beside
// the state, so it can fail where s did not: the derivatives are then NaN, and its Status, Reached and Err say why.
//
// Inside a transform it has the sensitivities that a derivative would need, and elsewhere those to y0 and all params.
// Its Y has no derivative. The arguments of [Solve] must still be open.
func (s Solution) ForDerivatives() Solution { return cmp.Or(s.call, new(call)).solve(true) }

// Err computes the solution, and returns its tensors' error or its [Failure], for errors.Is.
// Nothing can be read inside a transform, so return Status from there.
func (s Solution) Err() error {
	if err := axle.Eval(context.Background(), s.Y, s.Status, s.Steps, s.Reached); err != nil {
		return err
	}
	status, err := axle.Item[int32](s.Status)
	if err != nil || status == 0 {
		return err
	}
	var at any
	if s.Reached.DType() == axle.Float32 {
		at, err = axle.Item[float32](s.Reached)
	} else {
		at, err = axle.Item[float64](s.Reached)
	}
	if err != nil {
		return err
	}
	return bridge.Describe("ode.Solve", fmt.Errorf("stopped at t = %v: %w", at, Failure(status)))
}

// failure is Err, if that is a Failure. Inside a transform, where nothing can be read, it is nil.
func (s Solution) failure() error {
	if err := s.Err(); errors.As(err, new(Failure)) {
		return err
	}
	return nil
}

// Close closes the four tensors.
func (s Solution) Close() { axle.Close(s.Y, s.Status, s.Steps, s.Reached) }

// Failure is why the solver stopped early.
type Failure int32

// The failures.
const (
	ErrTooManySteps Failure = iota + 1 // it needed more than Options.MaxSteps
	ErrStepTooSmall                    // the step fell to the resolution of the time
	ErrNotFinite                       // no step avoids a NaN or an infinity
	ErrTimes                           // the times are out of order, or not finite
)

// Error gives the cause, and what to try.
func (f Failure) Error() string {
	switch f {
	case ErrTooManySteps:
		return "too many steps; if the system is stiff use Radau, and otherwise raise MaxSteps or the tolerances"
	case ErrStepTooSmall:
		return "the step size fell to the resolution of the time; the solution may blow up there, or need float64"
	case ErrNotFinite:
		return "the state, the system or its Jacobian is NaN or infinite"
	case ErrTimes:
		return "the times must be finite, and all rise or all fall"
	}
	return fmt.Sprintf("status %d", int32(f))
}
