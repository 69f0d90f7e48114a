// Package bloom makes Bloom filters. Ledgers store them, so the hash and the
// layout of the bits must never change.
package bloom

import "slices"

// These give about one false match in 1,700.
const (
	bytesPerKey = 2
	probes      = 8
	leastBytes  = 16
)

// A Hash is FNV-1a over characters.
type Hash uint64

// Empty is the hash of no text.
const Empty Hash = 14695981039346656037

// Add returns the hash of the text with one more character.
func (h Hash) Add(c rune) Hash { return (h ^ Hash(c)) * 1099511628211 }

// AddString is Add for each character of s.
func (h Hash) AddString(s string) Hash {
	for _, c := range s {
		h = h.Add(c)
	}
	return h
}

// Key returns a number in which every bit depends on all of the text.
func (h Hash) Key() uint64 {
	h = (h ^ h>>32) * 0x9e3779b97f4a7c15
	return uint64(h ^ h>>29)
}

// A Filter tells for certain that it lacks a key, but not that it has one.
type Filter []byte

// New returns a filter of keys, which it reorders.
func New(keys []uint64) Filter {
	slices.Sort(keys)
	keys = slices.Compact(keys)
	f := make(Filter, max(bytesPerKey*len(keys), leastBytes))
	for _, key := range keys {
		for range probes {
			i, bit := f.next(&key)
			f[i] |= bit
		}
	}
	return f
}

// MayHave reports false only for a key that the filter was not made with.
func (f Filter) MayHave(key uint64) bool {
	for probe := 0; probe < probes && len(f) > 0; probe++ {
		if i, bit := f.next(&key); f[i]&bit == 0 {
			return false
		}
	}
	return true
}

func (f Filter) next(key *uint64) (index uint64, bit byte) {
	*key = Hash(*key + 1).Key()
	return (*key >> 32) * uint64(len(f)) >> 32, 1 << (*key & 7)
}
