package onnx

import (
	"cmp"
	"fmt"

	"github.com/axle/axle/internal/bridge"
	"github.com/axle/axle/internal/file/plaintext"
	"github.com/axle/axle/internal/lazy"
)

// An index is checked on the device, long after the walk has left the node that used it. So each node puts its name
// on the checks that it has made.

// label is how an error names the node.
func (n *node) label() string {
	return fmt.Sprintf("%s %.200q", plaintext.Name(n.op), cmp.Or(n.name, cmp.Or(n.outputs...)))
}

// nameChecks gives a label to those of the checks behind ts that no earlier call has passed. An empty one leaves them as they are.
func nameChecks(label string, ts []*tensor) {
	if device, handles := handlesOf(ts); device != nil {
		device.NameChecks(handles, label)
	}
}

// handlesOf leaves out the tensors that are nil or carry an error. The device is nil if that is all of them.
func handlesOf(ts []*tensor) (device *lazy.Device, handles []*lazy.Handle) {
	for _, t := range ts {
		if d, h, err := bridge.Handle(t); err == nil {
			device, handles = d, append(handles, h)
		}
	}
	return device, handles
}
