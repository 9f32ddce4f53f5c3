package blob

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
)

const saltSize = 32

// errDamaged means that what is stored is not what was written with this key.
var errDamaged = errors.New("it is damaged, or was written with another --encryption-key; check the key, or restore the database from a backup")

// Seal encrypts a small value that is kept outside the store. Only the same purpose unseals it.
func (s *Store) Seal(purpose string, plain []byte) []byte {
	salt := newSalt()
	return s.derive(salt, "value "+purpose).Seal(salt, nil, plain, nil)
}

// Unseal undoes Seal, or returns errDamaged.
func (s *Store) Unseal(purpose string, sealed []byte) ([]byte, error) {
	if len(sealed) >= saltSize {
		if plain, err := s.derive(sealed[:saltSize], "value "+purpose).Open(nil, nil, sealed[saltSize:], nil); err == nil {
			return plain, nil
		}
	}
	return nil, fmt.Errorf("decrypting %s: %w", purpose, errDamaged)
}

func newSalt() []byte {
	salt := make([]byte, saltSize)
	rand.Read(salt)
	return salt
}

// derive returns a cipher with random nonces, since a write that was rolled back
// may be made again at the same offset with other data.
func (s *Store) derive(salt []byte, use string) cipher.AEAD {
	key := must(hkdf.Key(sha256.New, s.db.Key[:], salt, "sluice vault "+use, 32))
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key))))
}

// must is for constructors that refuse only a wrong size of key.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fileKey belongs to one generation of one name.
type fileKey struct{ aead cipher.AEAD }

func (s *Store) keyOf(name string, generation []byte) fileKey {
	return fileKey{s.derive(generation, "file "+name)}
}

func (k fileKey) sealChunk(start int64, plain []byte) []byte {
	return k.aead.Seal(nil, nil, plain, label("chunk", start))
}

func (k fileKey) openChunk(start int64, sealed []byte) ([]byte, error) {
	plain, err := k.aead.Open(nil, nil, sealed, label("chunk", start))
	if err != nil {
		return nil, errDamaged
	}
	return plain, nil
}

func (k fileKey) sizeTag(size int64) []byte { return k.aead.Seal(nil, nil, nil, label("size", size)) }

func (k fileKey) checkSize(size int64, tag []byte) error {
	if _, err := k.aead.Open(nil, nil, tag, label("size", size)); err != nil {
		return errDamaged
	}
	return nil
}

func label(kind string, number int64) []byte {
	return binary.BigEndian.AppendUint64([]byte(kind), uint64(number))
}
