// Package model runs the detector's networks. training/export.py writes
// their weights; MODEL_CARD.md there says how they were made.
package model

import (
	"encoding/binary"
	"math"

	"github.com/tollhouse/tollhouse/internal/detect/kernel"
)

// Kinds is the number of kinds of text that the networks tell apart.
const Kinds = 5

// tensors reads a weights file: tensors in a fixed order, each after its size.
// The files are part of the binary, so a mismatch is a broken build. Bytes are
// used where they lie, so pages that are never read are never loaded.
type tensors string

func (t *tensors) next() string {
	size := int(binary.LittleEndian.Uint32([]byte((*t)[:4])))
	data := string((*t)[4 : 4+size])
	*t = (*t)[4+size:]
	return data
}

func (t *tensors) bytes(n int) string {
	data := t.next()
	if len(data) != n {
		panic("model: the embedded weights do not fit this code")
	}
	return data
}

func (t *tensors) floats(n int) []float32 {
	data, x := t.bytes(4*n), make([]float32, n)
	for i := range x {
		x[i] = math.Float32frombits(binary.LittleEndian.Uint32([]byte(data[4*i : 4*i+4])))
	}
	return x
}

func (t *tensors) linear(in, out int) kernel.Linear {
	return kernel.Linear{In: in, Out: out, Weights: t.bytes(in * out), Terms: t.floats(3 * out)}
}

// head turns a token's state into its logit. The bias follows the weights.
type head []float32

func (h head) logit(x []float32) float32 { return kernel.Dot(x, h) + h[len(x)] }

// Smooth writes to dst the mean of each logit and two neighbours on either
// side. The networks were trained to be read this way.
func Smooth(dst, logits []float32) {
	for i := range logits {
		near := logits[max(0, i-2):min(len(logits), i+3)]
		var sum float32
		for _, v := range near {
			sum += v
		}
		dst[i] = sum / float32(len(near))
	}
}
