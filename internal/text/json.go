package text

import (
	"fmt"
	"strings"
)

// MaxDepth is how deep a JSON payload may nest.
const MaxDepth = 200

// ErrTooDeep is returned for a JSON payload nested past [MaxDepth].
var ErrTooDeep = fmt.Errorf("JSON is nested past the limit of %d levels", MaxDepth)

// jsonShape reports whether s is made of JSON tokens alone, and how deep it
// nests before anything else comes. Unlike a parser it accepts JSON Lines and
// documents that were cut short.
func jsonShape(s string) (isJSON bool, deepest int) {
	s = strings.TrimLeft(strings.TrimPrefix(s, "\ufeff"), " \t\r\n")
	if s == "" || s[0] != '{' && s[0] != '[' && s[0] != '"' {
		return false, 0
	}
	depth, last := 0, byte(0)
	for i := 0; i < len(s); i++ {
		c := s[i]
		if isSpace(c) {
			continue
		}
		if last == '{' && c != '"' && c != '}' {
			return false, deepest
		}
		switch last = c; c {
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth = max(depth-1, 0)
		case ',', ':', '-', '+', '.', 'e', 'E', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
		case '"':
			for i++; i < len(s) && s[i] != '"'; i++ {
				if s[i] == '\\' {
					i++
				}
			}
			if i >= len(s) {
				return depth > 0, deepest
			}
		default:
			end := skip(s, i, isLetter)
			switch s[i:end] {
			case "true", "false", "null", "NaN", "Infinity":
				i = end - 1
			default:
				return false, deepest
			}
		}
	}
	return true, deepest
}
