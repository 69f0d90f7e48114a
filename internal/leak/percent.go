package leak

import (
	"strconv"
	"strings"

	"github.com/tollhouse/tollhouse/internal/text"
)

// percentEncoded is credentials for the words of s that hold a percent escape.
// The views decode only those that hide prose.
func percentEncoded(s string, found []Find) ([]Find, bool) {
	inWord := func(c byte) bool { return c > ' ' && c != '"' && c != '<' && c != '>' }
	var decoded strings.Builder
	var origins []int32 // of each byte of decoded
	for done := 0; ; {
		at := strings.IndexByte(s[done:], '%')
		if at < 0 {
			break
		}
		at += done
		if _, ok := percentByte(s, at); !ok {
			done = at + 1
			continue
		}
		i := backward(s, at, at-done, inWord)
		for done = forward(s, at, len(s), inWord); i < done; i++ {
			origins = append(origins, int32(i))
			c, ok := percentByte(s, i)
			if decoded.WriteByte(c); ok {
				i += 2
			}
		}
		origins = append(origins, int32(done))
		decoded.WriteByte('\n')
	}
	if origins == nil {
		return found, true
	}
	from := len(found)
	found, complete := credentials(decoded.String(), found)
	for i := from; i < len(found); i++ {
		found[i].Span = text.Span{int(origins[found[i].Span[0]]), int(origins[min(found[i].Span[1], len(origins)-1)])}
	}
	return found, complete
}

// percentByte returns the byte that the escape at i stands for, or else s[i].
func percentByte(s string, i int) (byte, bool) {
	if s[i] == '%' && forward(s, i+1, 2, oneOf("0123456789abcdefABCDEF")) == i+3 {
		n, _ := strconv.ParseUint(s[i+1:i+3], 16, 8)
		return byte(n), true
	}
	return s[i], false
}
