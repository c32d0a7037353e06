package nn

import (
	"slices"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/ops/composite"
)

// CrossEntropy returns the mean over all labels of -log softmax(logits)[label], for logits of shape
// [... classes] and integer labels of shape [...]. A logit of -Inf rules its class out.
// A label outside [0, classes) is [axle.ErrIndex] when the loss or a gradient is read.
func CrossEntropy(logits, labels *axle.Tensor) *axle.Tensor {
	op := composite.Begin("nn.CrossEntropy", &logits, &labels)
	rank := logits.Rank()
	if !op.Require(rank > 0 && slices.Equal(logits.Shape()[:rank-1], labels.Shape()), axle.ErrShape,
		"the logits are %v and the labels %v; want [... classes] and [...]", logits.Shape(), labels.Shape()) {
		return op.End(nil)
	}
	z := widen(op, "logits", logits)
	z = z.Sub(z.Max(-1).StopGrad().Unsqueeze(-1))

	// A mask picks each label's logit, because its derivative fuses with the softmax's and a gather's does not.
	// Taking the labels from the list of classes checks their range. The list counts from 1, so a bad label, which takes 0,
	// matches no class, and its row adds nothing to a loss that is salvaged.
	classes := op.Own(axle.Arange(logits.Device(), axle.Int32, logits.Dim(-1))).Add(1)
	labels = op.TakeFromFront(classes, "labels", labels)
	picked := axle.Where(classes.Equal(labels.Unsqueeze(-1)), z, 0).Sum(-1)
	return op.End(axle.Where(labels.Greater(0), z.Exp().Sum(-1).Log().Sub(picked), 0).Mean().Cast(logits.DType()))
}
