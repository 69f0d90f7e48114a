package bloom

import (
	"fmt"
	"testing"
)

func TestAFilterHasItsKeysAndFewOthers(t *testing.T) {
	key := func(i int) uint64 { return Empty.AddString(fmt.Sprint(i)).Key() }
	var keys []uint64
	for i := range 200 {
		keys = append(keys, key(i))
	}
	f, others := New(keys), 0
	for i := range 100_000 {
		if has := f.MayHave(key(i)); i < 200 && !has {
			t.Fatalf("%d is missing", i)
		} else if has && i >= 200 {
			others++
		}
	}
	if others > 150 {
		t.Errorf("%d false matches in 100,000", others)
	}
}

func TestTheStoredFormStays(t *testing.T) {
	if got := fmt.Sprintf("%x", New([]uint64{Empty.AddString("Tür").Key()})); got != "020d0010000002000000280000000000" {
		t.Errorf("got %s", got)
	}
}
