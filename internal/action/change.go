package action

// A Change adds to what is known of a conversation. It is plain data with no
// text in it, so that it can wait on disk.
type Change struct {
	Event    *Event `json:"event,omitempty"`
	Boundary string `json:"boundary,omitempty"`
	// Trusted holds the hashes of values.
	Trusted *[pools][buckets][]uint64 `json:"trusted,omitempty"`
	// Files holds the keys of files that a call filled.
	Files []string `json:"files,omitempty"`
}

// Apply makes the change. Making it twice does no harm.
func (c Change) Apply(m Marks) {
	if c.Event != nil {
		c.Event.enter(m, c.Boundary)
	}
	if c.Trusted != nil {
		for p := range pools {
			for b, hashes := range c.Trusted[p] {
				if len(hashes) > 0 {
					remember(m, bucketKeys[p][b], hashes)
				}
			}
		}
	}
	for _, key := range c.Files {
		if _, known := m.Get(key); !known {
			m.Put(key, nil)
		}
	}
}
