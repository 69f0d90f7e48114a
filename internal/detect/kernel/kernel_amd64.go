//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

var useAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasFMA

//go:noescape
func mulAddPanelAVX2(dst []float32, dstStride int, a []float32, aStride int, b []float32, bStride, m, k int)

func mulAddPanel(dst []float32, dstStride int, a []float32, aStride int, b []float32, bStride, m, k int) {
	if useAVX2 {
		mulAddPanelAVX2(dst, dstStride, a, aStride, b, bStride, m, k)
	} else {
		mulAddPanelGo(dst, dstStride, a, aStride, b, bStride, m, k)
	}
}

//go:noescape
func linearPanelAVX2(dst []float32, dstStride int, a []uint8, ranges []float32, weights string, terms []float32, m, k int)

func linearPanel(dst []float32, dstStride int, a []uint8, ranges []float32, weights string, terms []float32, m, k int) {
	if useAVX2 {
		linearPanelAVX2(dst, dstStride, a, ranges, weights, terms, m, k)
	} else {
		linearPanelGo(dst, dstStride, a, ranges, weights, terms, m, k)
	}
}

//go:noescape
func boundsAVX2(x []float32) (low, high float32)

func bounds(x []float32) (low, high float32) {
	if useAVX2 {
		return boundsAVX2(x)
	}
	return boundsGo(x)
}

//go:noescape
func quantizeAVX2(dst []uint8, x []float32, low, perStep float32)

func quantize(dst []uint8, x []float32, low, perStep float32) {
	if useAVX2 {
		quantizeAVX2(dst, x, low, perStep)
	} else {
		quantizeGo(dst, x, low, perStep)
	}
}

//go:noescape
func addPositiveAVX2(dst, x []float32)

func addPositive(dst, x []float32) {
	if useAVX2 {
		addPositiveAVX2(dst, x)
	} else {
		addPositiveGo(dst, x)
	}
}

//go:noescape
func geluAVX2(x []float32, terms *[7]float32)

func gelu(x []float32) {
	if useAVX2 {
		geluAVX2(x, &geluTerms)
	} else {
		geluGo(x)
	}
}

//go:noescape
func exp2AVX2(x []float32, high float32, lanes *[8]float32, terms *[5]float32)

func exp2(x []float32, high float32, lanes *[8]float32) {
	if useAVX2 {
		exp2AVX2(x, high, lanes, &expTerms)
	} else {
		exp2Go(x, high, lanes)
	}
}
