package action

import "hash/maphash"

// A Filter is a set of ids in fixed memory. It may hold an id that was never
// added, but loses none. The zero value is empty; it needs the caller's lock.
type Filter struct {
	bits []uint64
	seed maphash.Seed
}

const filterBits = 1 << 25

func (f *Filter) places(id string) [4]uint32 {
	h := maphash.String(f.seed, id)
	a, b := uint32(h), uint32(h>>32)|1
	return [4]uint32{a % filterBits, (a + b) % filterBits, (a + 2*b) % filterBits, (a + 3*b) % filterBits}
}

// Add puts id in the set.
func (f *Filter) Add(id string) {
	if f.bits == nil {
		f.bits, f.seed = make([]uint64, filterBits/64), maphash.MakeSeed()
	}
	for _, p := range f.places(id) {
		f.bits[p/64] |= 1 << (p % 64)
	}
}

// Has reports whether id may be in the set.
func (f *Filter) Has(id string) bool {
	if f.bits == nil {
		return false
	}
	for _, p := range f.places(id) {
		if f.bits[p/64]&(1<<(p%64)) == 0 {
			return false
		}
	}
	return true
}
