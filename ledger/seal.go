package ledger

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

const (
	keyVariable = "TOLLHOUSE_REVIEW_KEY"
	shortestKey = 16
)

// A keyring holds the keys for held text. They are read on first use, and never enter the store.
type keyring struct {
	mu       sync.Mutex
	fromFile *sealer
}

type sealer struct {
	aead cipher.AEAD
	mac  []byte
}

func newSealer(secret string) *sealer {
	// None of these fails for these sizes.
	keys, _ := hkdf.Key(sha256.New, []byte(secret), nil, "tollhouse held text", 64)
	block, _ := aes.NewCipher(keys[:32])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return &sealer{aead, keys[32:]}
}

// key returns the key that seals: the environment's, or else the file's, which it makes if need be.
func (in Inbox) key() (*sealer, error) {
	secret := strings.TrimSpace(os.Getenv(keyVariable))
	if secret == "" {
		return in.fileKey(true)
	} else if len(secret) < shortestKey {
		return nil, fmt.Errorf("%s is shorter than %d characters: set it to a long random secret", keyVariable, shortestKey)
	}
	return newSealer(secret), nil
}

func (in Inbox) fileKey(create bool) (*sealer, error) {
	ring, path := &in.l.keys, in.l.db.KeyFile
	ring.mu.Lock()
	defer ring.mu.Unlock()
	if ring.fromFile != nil {
		return ring.fromFile, nil
	}
	secret, err := os.ReadFile(path)
	if in.l.db.Readers == 0 { // It lives in memory, and so does its key.
		secret, err = []byte(rand.Text()), nil
	} else if errors.Is(err, fs.ErrNotExist) && create && path != "" {
		if err = writeKey(path); err == nil {
			secret, err = os.ReadFile(path)
		}
	}
	// An editor may have added these to a key that was copied by hand.
	if secret = bytes.Trim(secret, "\ufeff \t\r\n"); err == nil && len(secret) < shortestKey {
		err = fmt.Errorf("%s holds no key", path)
	}
	if err != nil {
		return nil, fmt.Errorf("there is no key for held text (%w): set %s to a long random secret", err, keyVariable)
	}
	ring.fromFile = newSealer(string(secret))
	return ring.fromFile, nil
}

// writeKey makes the file whole or not at all, and leaves one that another process made meanwhile.
func writeKey(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+"-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(rand.Text() + rand.Text() + "\n")
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Link(f.Name(), path)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Seal encrypts what belongs to one label, such as a review's id.
func (in Inbox) Seal(label string, plain []byte) ([]byte, error) {
	key, err := in.key()
	if err != nil {
		return nil, err
	}
	return key.aead.Seal(nil, nil, plain, []byte(label)), nil
}

// Unseal undoes Seal, with the environment's key or the file's.
func (in Inbox) Unseal(label string, sealed []byte) ([]byte, error) {
	var keys []*sealer
	// Anyone who can write to the store could seal under an empty secret.
	if secret := strings.TrimSpace(os.Getenv(keyVariable)); secret != "" {
		keys = append(keys, newSealer(secret))
	}
	if key, err := in.fileKey(false); err == nil {
		keys = append(keys, key)
	}
	for _, key := range keys {
		if plain, err := key.aead.Open(nil, nil, sealed, []byte(label)); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("it was encrypted under a key that this process lacks: set %s to the same secret wherever this ledger is used", keyVariable)
}

// Name returns a name for some strings, against which no guess at them can be checked without the key.
func (in Inbox) Name(parts ...string) (string, error) {
	key, err := in.key()
	if err != nil {
		return "", err
	}
	mac := hmac.New(sha256.New, key.mac)
	for _, p := range parts {
		_, _ = fmt.Fprintf(mac, "%d:%s", len(p), p)
	}
	return hex.EncodeToString(mac.Sum(nil)[:16]), nil
}
