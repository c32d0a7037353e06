package nn

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/ops/composite"
)

// A transposed convolution is computed as a sub-pixel (polyphase) convolution, so that no zeros between the input's
// elements are multiplied. Along an axis of stride s and no dilation, with the taps dealt into s phases:
//
//	for each phase p and place q:
//		y[q·s + p] = Σ x[q-j] · w[j·s + p] over j      one convolution of stride 1, with a column for each phase
//
// An axis whose input is short beside the window would then multiply mostly padding. There each tap is a phase of
// its own, and the products are added into place, as col2im does.
//
// A CPU's product skips the zeros that pad wide rows of channels. There a short stride is quickest with the zeros put
// in, since the result then needs no interleaving. The gradient is still that of the phases.

// ConvTranspose spreads each element of x, [batch in places...], over a window of the result: it is the transpose
// of [Conv] with the same w, here [in out/groups window...]. So Pad and PadEnd shorten the result.
// For PyTorch's output_padding, take that much off PadEnd.
func ConvTranspose(x, w, b *axle.Tensor, groups int, s Sliding) *axle.Tensor {
	return composite.Formula("nn.ConvTranspose", []any{groups, s}, func(in []*axle.Tensor) *axle.Tensor {
		return convolveTransposed(in[0], in[1], in[2], groups, s)
	}, x, w, b)
}

func convolveTransposed(x, w, b *axle.Tensor, groups int, s Sliding) *axle.Tensor {
	op := composite.Begin("nn.ConvTranspose", &x, &w)
	if !op.Require(w.Rank() > 2 && groups > 0 && w.Dim(0)%groups == 0 && x.Dim(1) == w.Dim(0), axle.ErrShape,
		"x is %v and w is %v, in %d groups; want [batch in places...] and [in out/groups window...]", x.Shape(), w.Shape(), groups) ||
		!op.Require(w.DType() == x.DType(), axle.ErrDType, "w is %v, and x is %v", w.DType(), x.DType()) ||
		!s.complete(op, x, w.Shape()[2:]) {
		return op.End(nil)
	}
	dt, axes := x.DType(), make([]spreading, w.Rank()-2)
	for i := range axes {
		places := x.Dim(2 + i)
		a := spreading{taps: w.Dim(2 + i), stride: s.Stride[i], dilation: s.Dilation[i], skipped: s.Pad[i]}
		a.length = (places-1)*a.stride + (a.taps-1)*a.dilation + 1 - s.Pad[i] - s.PadEnd[i]
		if !op.Require(places <= 1<<60/a.stride && a.length > 0, axle.ErrShape,
			"axis %d of size %d leaves no result, with a stride of %d and padding of %d and %d", 2+i, places, a.stride, s.Pad[i], s.PadEnd[i]) {
			return op.End(nil)
		}
		if axes[i] = a.phased(places); axes[i].overlaps() && dt.IsFloat() { // sums of 16-bit floats are rounded once
			x, w = x.Cast(wide(dt)), w.Cast(wide(dt))
		}
	}
	y := phases(op, x, w, groups, axes, nil)
	for i, a := range axes {
		y = a.place(op, y, 1+i)
	}
	if y = y.Cast(dt); composite.Unusable(y) == nil && zerosAreSkipped(x, w, groups, axes) {
		y = bridge.DerivedAs("nn.ConvTranspose", withZeros(op, x, w, groups, axes), y)
	}
	if b != nil && composite.Unusable(y) == nil {
		y = y.Add(perFeature(op, "b", b, y))
	}
	return op.End(composite.MoveAxis(y, 1+len(axes), 1))
}

// spreading is a transposed convolution along one axis. Phase p of place q is element q·stride + p·dilation of the
// whole result, of which length elements are kept after the skipped ones.
type spreading struct {
	taps, stride, dilation int
	skipped, length        int

	phases       int
	step         int // between the places of the input that one phase's taps read
	first, count int // of the places that reach what is kept
}

// phased chooses the phases, for an input of so many places.
func (a spreading) phased(places int) spreading {
	with := func(phases, step int) spreading {
		a.phases, a.step = phases, step
		end := min(places+(a.tapsOf(0)-1)*step, (a.skipped+a.length-1)/a.stride+1)
		a.first = max(a.skipped-(phases-1)*a.dilation+a.stride-1, 0) / a.stride
		a.count = max(end-a.first, 1)
		return a
	}
	common, rest := a.stride, a.dilation
	for rest != 0 {
		common, rest = rest, common%rest
	}
	if polyphase := with(min(a.stride/common, a.taps), a.dilation/common); 2*polyphase.count <= 3*places {
		return polyphase
	}
	return with(a.taps, 1)
}

func (a spreading) tapsOf(phase int) int { return (a.taps - phase + a.phases - 1) / a.phases }

// overlaps reports whether the phases of one place reach past the start of the next.
func (a spreading) overlaps() bool { return a.count > 1 && (a.phases-1)*a.dilation >= a.stride }

// phaseRun is some neighbouring phases of an axis that have equally many taps.
type phaseRun struct{ from, to int }

// phases returns [batch place phase place phase ... out]. If an axis's taps do not deal out evenly, its first phases
// have one more than the rest, and each run is convolved apart. chosen has the runs of the axes so far.
func phases(op *composite.Op, x, w *axle.Tensor, groups int, axes []spreading, chosen []phaseRun) *axle.Tensor {
	i := len(chosen)
	if i == len(axes) {
		return convolvePhases(op, x, w, groups, axes, chosen)
	}
	along := func(run phaseRun) *axle.Tensor { return phases(op, x, w, groups, axes, append(chosen[:i:i], run)) }
	longer := axes[i].taps % axes[i].phases
	if longer == 0 {
		return along(phaseRun{0, axes[i].phases})
	}
	return axle.Concat(2+2*i, along(phaseRun{0, longer}), along(phaseRun{longer, axes[i].phases}))
}

func convolvePhases(op *composite.Op, x, w *axle.Tensor, groups int, axes []spreading, runs []phaseRun) *axle.Tensor {
	n, in, out := len(axes), w.Dim(0)/groups, w.Dim(1)
	path := Sliding{Stride: slices.Repeat([]int{1}, n)}
	var window, places, widths, tapAxes, phaseAxes []int
	w = w.Reshape(append([]int{groups, in, out}, w.Shape()[2:]...)...)
	for i, a := range axes {
		run, axis := runs[i], 3+2*i
		taps := a.tapsOf(run.from)
		w = w.Slice(axis, run.from, (taps-1)*a.phases+run.to).Windows(axis, run.to-run.from, a.phases, 1).Stride(axis, -1)
		path.Dilation = append(path.Dilation, a.step)
		path.Pad, path.PadEnd = append(path.Pad, (taps-1)*a.step-a.first), append(path.PadEnd, a.first+a.count-x.Dim(2+i))
		window, places, widths = append(window, taps), append(places, a.count), append(widths, run.to-run.from)
		tapAxes, phaseAxes = append(tapAxes, axis), append(phaseAxes, axis+1)
	}
	w = w.Transpose(slices.Concat([]int{0}, phaseAxes, []int{2, 1}, tapAxes)...).Reshape(groups, product(widths)*out, in, product(window))
	y := correlate(op, path.windows(x, window, 0), w, in == 1 && out == 1)

	order := []int{0}
	for i := range n {
		order = append(order, 1+i, 2+n+i)
	}
	y = y.Reshape(slices.Concat([]int{x.Dim(0)}, places, []int{groups}, widths, []int{out})...).Transpose(append(order, 1+n, 2+2*n)...)
	if composite.Unusable(y) != nil {
		return y
	}
	return y.Reshape(append(y.Shape()[:1+2*n], groups*out)...)
}

// place joins an axis of places and the next, of phases, into the result's.
func (a spreading) place(op *composite.Op, y *axle.Tensor, axis int) *axle.Tensor {
	if composite.Unusable(y) != nil {
		return y
	}
	shape, start := y.Shape(), a.first*a.stride-a.skipped
	joined := func(sizes ...int) []int { return slices.Concat(shape[:axis], sizes, shape[axis+2:]) }
	if a.overlaps() {
		from := func(n, step int) *axle.Tensor { return op.Own(axle.Arange(y.Device(), axle.Int64, n)).Mul(step) }
		at := from(a.count, a.stride).Unsqueeze(1).Add(from(a.phases, a.dilation)).Add(start).Reshape(-1)
		at = axle.Where(at.Less(0), a.length, at.Minimum(a.length)) // what is not kept goes to a spare last element
		sums := op.Own(axle.Full(y.Device(), y.DType(), 0, joined(a.length+1)...))
		return sums.ScatterAdd(at, y.Reshape(joined(a.count*a.phases)...), axis).Slice(axis, 0, a.length)
	}
	pitch := a.stride
	if a.count == 1 {
		pitch = a.phases * a.dilation
	}
	y = y.Unsqueeze(axis+2).Pad(axis+2, 0, a.dilation-1, 0).Reshape(joined(a.count, a.phases*a.dilation)...)
	y = padOrCrop(y, axis+1, 0, pitch-a.phases*a.dilation, 0).Reshape(joined(a.count * pitch)...)
	return padOrCrop(y, axis, start, a.length-start-a.count*pitch, 0)
}

// mostSpread is the most places of the result for each of the input at which skipping zeros costs less than interleaving.
const mostSpread = 4

func zerosAreSkipped(x, w *axle.Tensor, groups int, axes []spreading) bool {
	spread := 1
	for i, a := range axes {
		if spread *= a.stride; spread > mostSpread || a.length > 2*a.stride*x.Dim(2+i) {
			return false
		}
	}
	return spread > 1 && composite.SkipsPadding(x, w.Dim(0)/groups, w.Dim(1))
}

// withZeros returns [batch places... out], by a convolution of x with zeros between its elements.
func withZeros(op *composite.Op, x, w *axle.Tensor, groups int, axes []spreading) *axle.Tensor {
	n, window, shape := len(axes), w.Shape()[2:], []int{x.Dim(0)}
	path := Sliding{Stride: slices.Repeat([]int{1}, n)}
	x = composite.MoveAxis(x, 1, 1+n) // so that the zeros go between whole rows of channels
	for i, a := range axes {
		spaced, reach := x.Shape(), (a.taps-1)*a.dilation
		spaced[1+i] *= a.stride
		x = x.Unsqueeze(2+i).Pad(2+i, 0, a.stride-1, 0).Reshape(spaced...)
		path.Dilation, shape = append(path.Dilation, a.dilation), append(shape, a.length)
		path.Pad, path.PadEnd = append(path.Pad, reach-a.skipped), append(path.PadEnd, a.skipped+a.length-spaced[1+i])
	}
	reversed := w.Reshape(groups, w.Dim(0)/groups, w.Dim(1), product(window)).Stride(3, -1).Transpose(0, 2, 1, 3)
	return correlate(op, path.windows(composite.MoveAxis(x, 1+n, 1), window, 0), reversed, false).Reshape(append(shape, groups*w.Dim(1))...)
}
