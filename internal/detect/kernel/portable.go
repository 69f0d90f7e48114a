package kernel

import "math"

// These follow the assembly step for step. Go fuses a*b+c on arm64 as the
// assembly does, and float32(a*b) marks where it must not.

func mulAddPanelGo(dst []float32, dstStride int, a []float32, aStride int, b []float32, bStride, m, k int) {
	for i := range m {
		row := a[i*aStride:][:k]
		for j := 0; j < Columns; j += 8 {
			out := dst[i*dstStride+j:][:8]
			s0, s1, s2, s3, s4, s5, s6, s7 := out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7]
			for p, x := range row {
				w := b[p*bStride+j:][:8]
				s0, s1, s2, s3 = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3]
				s4, s5, s6, s7 = s4+x*w[4], s5+x*w[5], s6+x*w[6], s7+x*w[7]
			}
			out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = s0, s1, s2, s3, s4, s5, s6, s7
		}
	}
}

// linearPanelGo keeps two rows in the halves of an int64, so that one multiply serves both.
func linearPanelGo(dst []float32, dstStride int, a []uint8, ranges []float32, weights string, terms []float32, m, k int) {
	for i := 0; i < m; i += 2 {
		var sums [Columns]int64
		upper, lower := a[i*k:][:k], a[(i+1)*k:][:k]
		for p := 0; p < k; p += 4 {
			u, l, w := upper[p:][:4], lower[p:][:4], weights[p*Columns:][:4*Columns]
			x0, x1 := int64(u[0])<<32|int64(l[0]), int64(u[1])<<32|int64(l[1])
			x2, x3 := int64(u[2])<<32|int64(l[2]), int64(u[3])<<32|int64(l[3])
			for j := range Columns {
				sums[j] += x0*int64(int8(w[4*j])) + x1*int64(int8(w[4*j+1])) + x2*int64(int8(w[4*j+2])) + x3*int64(int8(w[4*j+3]))
			}
		}
		for j, sum := range sums {
			low := int32(sum)
			for r, dot := range [2]int32{int32((sum - int64(low)) >> 32), low} {
				offset := terms[2*Columns+j] + ranges[2*(i+r)+1]*terms[Columns+j]
				dst[(i+r)*dstStride+j] = offset + float32(float32(dot)*ranges[2*(i+r)])*terms[j]
			}
		}
	}
}

func boundsGo(x []float32) (low, high float32) {
	low, high = x[0], x[0]
	for _, v := range x {
		low, high = min(low, v), max(high, v)
	}
	return low, high
}

func quantizeGo(dst []uint8, x []float32, low, perStep float32) {
	for i, v := range x {
		dst[i] = uint8(min(255, math.RoundToEven(float64((v-low)*perStep))))
	}
}

func addPositiveGo(dst, x []float32) {
	for i, v := range x {
		dst[i] += max(v, 0)
	}
}

func geluGo(x []float32) {
	for i, v := range x {
		c := min(4, max(-4, v))
		square, p := c*c, geluTerms[0]
		for _, term := range geluTerms[1:] {
			p = p*square + term
		}
		x[i] = (p*c + 0.5) * v
	}
}

func exp2Go(x []float32, high float32, lanes *[8]float32) {
	for i, v := range x {
		v = max(v-high, -60)
		whole := float32(math.RoundToEven(float64(v)))
		p := expTerms[0]
		for _, term := range expTerms[1:] {
			p = p*(v-whole) + term
		}
		x[i] = math.Float32frombits(math.Float32bits(p) + uint32(int32(whole)<<23))
		lanes[i%8] += x[i]
	}
}
