package action

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode"
)

// Trusted values are kept as sorted runs of 64-bit salted hashes, so a lookup
// reads a few marks however long the conversation is. Each pool has its own
// room, so that a large record cannot push out what the user typed. A full
// bucket is sealed into a ring of runs, and what drops out of that is no longer trusted.
const (
	fromRequests = iota
	fromRecords
	phrases
	pools

	buckets    = 8
	bucketSize = 2048
	runSize    = 8192 // as many as a mark holds
	ringSize   = 32
	// poolSize is how many values one text can add to a pool.
	poolSize = 1 << 20
)

var bucketKeys = func() (keys [pools][buckets]string) {
	for p := range pools {
		for b := range buckets {
			keys[p][b] = fmt.Sprintf("trust %d.%d", p, b)
		}
	}
	return keys
}()

// runKey names a place in a bucket's ring.
func runKey(bucket string, n int) string { return bucket + " " + strconv.Itoa(n%ringSize) }

// sealed returns how many runs a bucket has ever had.
func sealed(m Marks, bucket string) int {
	count, ok := m.Get(bucket + " runs")
	if !ok {
		return 0
	}
	n, _ := strconv.Atoi(string(count))
	return n
}

// field appends s so that no two lists of strings give the same bytes.
func field(b []byte, s string) []byte { return append(binary.AppendUvarint(b, uint64(len(s))), s...) }

// digest is a salted hash of its parts.
func digest(secret []byte, parts ...string) [sha256.Size]byte {
	var room [256]byte
	b := append(room[:0], secret...)
	for _, p := range parts {
		b = field(b, p)
	}
	return sha256.Sum256(b)
}

func hashValue(secret []byte, conversation, candidate string) uint64 {
	sum := digest(secret, "value", conversation, candidate)
	return binary.BigEndian.Uint64(sum[:])
}

// offset returns the place at which h is in a bucket, or would be.
func offset(bucket []byte, h uint64) int {
	return 8 * sort.Search(len(bucket)/8, func(i int) bool { return binary.BigEndian.Uint64(bucket[8*i:]) >= h })
}

func holds(bucket []byte, h uint64) bool {
	rest := bucket[offset(bucket, h):]
	return len(rest) >= 8 && binary.BigEndian.Uint64(rest) == h
}

func trusted(m Marks, h uint64) bool {
	in := func(key string) bool { bucket, _ := m.Get(key); return holds(bucket, h) }
	for p := range pools {
		if in(bucketKeys[p][h%buckets]) {
			return true
		}
	}
	for p := range pools {
		key := bucketKeys[p][h%buckets]
		for n := range min(sealed(m, key), ringSize) {
			if in(runKey(key, n)) {
				return true
			}
		}
		if in(key + " older") { // A version 1 ledger has this one run.
			return true
		}
	}
	return false
}

func remember(m Marks, key string, hashes []uint64) {
	bucket, _ := m.Get(key)
	fresh := slices.DeleteFunc(slices.Clone(hashes), func(h uint64) bool { return holds(bucket, h) })
	if len(fresh) == 0 {
		return
	}
	slices.Sort(fresh)
	// Merged in place from the back: a copy for each turn would cost a long
	// conversation the square of its length.
	end := len(bucket)
	bucket = append(bucket, make([]byte, 8*len(fresh))...)
	for i, h := range slices.Backward(fresh) {
		at := offset(bucket[:end], h)
		copy(bucket[at+8*(i+1):], bucket[at:end])
		binary.BigEndian.PutUint64(bucket[at+8*i:], h)
		end = at
	}
	if len(bucket) > 8*bucketSize {
		n := sealed(m, key)
		for run := range slices.Chunk(bucket, 8*runSize) {
			m.Put(runKey(key, n), slices.Clone(run))
			n++
		}
		m.Put(key+" runs", []byte(strconv.Itoa(n)))
		bucket = nil
	}
	m.Put(key, bucket)
}

// A Source is text of good origin.
type Source struct {
	Conversation, Payload string
	// Request is set for the user's own words.
	Request bool
	// Fields, if any, are the only parts of a JSON payload to be trusted.
	Fields []string
	// Args is the JSON that the tool was called with.
	Args string
}

// maySource reports whether a value could be a URL, a host or a repository.
func maySource(value string) bool {
	return !strings.ContainsFunc(value, unicode.IsSpace) && strings.ContainsAny(strings.Trim(value, "."), "./")
}

// Learn makes the values in s trusted in its conversation.
func (g *Guard) Learn(ctx context.Context, s Source) error {
	if !g.usesTrust && !g.usesSources || len(s.Args) > MaxEcho {
		return nil
	}
	secret, err := g.store.Secret(ctx)
	if err != nil {
		return err
	}
	var found [pools][buckets][]uint64
	var counts [pools]int
	seen := map[uint64]bool{}
	pool := func(phrase bool) int {
		if phrase {
			return phrases
		} else if s.Request {
			return fromRequests
		}
		return fromRecords
	}
	h := harvest{echo: newEcho(s.Args), full: func(phrase bool) bool { return counts[pool(phrase)] >= poolSize }}
	h.add = func(candidate string, phrase bool) {
		if !g.usesTrust && !maySource(candidate) { // A reader of the ledger can confirm a guess at what is kept.
			return
		}
		if sum, p := hashValue(secret, s.Conversation, candidate), pool(phrase); !seen[sum] && !h.full(phrase) {
			seen[sum] = true
			found[p][sum%buckets] = append(found[p][sum%buckets], sum)
			counts[p]++
		}
	}
	if len(s.Fields) > 0 {
		h.fields(s.Payload, s.Fields)
	} else {
		h.payload(s.Payload)
	}
	if len(seen) == 0 {
		return nil
	}
	g.store.Change(s.Conversation, 8*len(seen), Change{Trusted: &found})
	return nil
}
