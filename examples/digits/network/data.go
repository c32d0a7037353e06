// Package network is the data and the model of examples/digits. The benchmarks time the same training step.
//
// The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from the UCI
// Machine Learning Repository, under CC BY 4.0. digits.csv.gz is its 1,797-image test set, unchanged from the
// copy that scikit-learn ships: one image to a line, as 8x8 pixels from 0 to 16 and then the digit.
package network

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/csv"
	"strconv"

	"github.com/axle/axle"
)

// The sizes of an image and of the answer.
const (
	Pixels  = 64
	Classes = 10
)

//go:embed digits.csv.gz
var table []byte

// Set is some of the images, on a device.
type Set struct {
	Images *axle.Tensor // float32[n Pixels], from 0 to 1
	Labels *axle.Tensor // int32[n]
}

// Load holds out every fifth image, and returns the rest for training.
func Load(d *axle.Device) (train, heldOut Set, err error) {
	text, err := gzip.NewReader(bytes.NewReader(table))
	if err != nil {
		return train, heldOut, err
	}
	rows, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return train, heldOut, err
	}
	var images [2][]float32
	var labels [2][]int32
	for i, row := range rows {
		part := 0
		if i%5 == 4 {
			part = 1
		}
		for j, field := range row {
			value, err := strconv.ParseInt(field, 10, 32)
			switch {
			case err != nil:
				return train, heldOut, err
			case j < Pixels:
				images[part] = append(images[part], float32(value)/16)
			default:
				labels[part] = append(labels[part], int32(value))
			}
		}
	}
	upload := func(part int) Set {
		return Set{axle.FromSlice(d, images[part], len(labels[part]), Pixels), axle.FromSlice(d, labels[part])}
	}
	return upload(0), upload(1), nil
}
