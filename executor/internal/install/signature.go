package install

import (
	"bytes"
	_ "embed" // For HashiCorp's key.
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/opentofu/tofudl/branding"
)

// hashicorpKey is published at https://www.hashicorp.com/security.
//
//go:embed hashicorp.asc
var hashicorpKey string

// keysFor leaves out the other project's key, which has no business signing this tool.
func (s Sources) keysFor(tool Tool) (openpgp.EntityList, error) {
	builtIn := hashicorpKey
	if tool == Tofu {
		builtIn = branding.DefaultGPGKey
	}
	return readKeys(append(slices.Clip(s.Keys), builtIn))
}

// readKeys takes texts that may each hold several armored blocks.
func readKeys(texts []string) (openpgp.EntityList, error) {
	const begin = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	var keys openpgp.EntityList
	for _, text := range texts {
		blocks := strings.Split(text, begin)[1:]
		if len(blocks) == 0 {
			return nil, errors.New("an engine signing key is not an armored OpenPGP public key")
		}
		for _, block := range blocks {
			found, err := openpgp.ReadArmoredKeyRing(strings.NewReader(begin + block))
			if err != nil {
				return nil, fmt.Errorf("an engine signing key cannot be read: %w", err)
			}
			keys = append(keys, found...)
		}
	}
	return keys, nil
}

// verify tries the keys one by one, so that an old copy of a key does not hide its renewal.
func verify(keys openpgp.EntityList, signed, signature []byte) error {
	reason := errors.New("no trusted key made it")
	for _, key := range keys {
		err := verifyWith(openpgp.EntityList{key}, signed, signature)
		if err == nil {
			return nil
		}
		if !errors.Is(err, pgperrors.ErrUnknownIssuer) {
			reason = err
		}
	}
	return reason
}

// verifyWith accepts a key that has expired since it signed: releases outlive their keys.
func verifyWith(key openpgp.EntityList, signed, signature []byte) error {
	made, _, err := openpgp.VerifyDetachedSignature(key, bytes.NewReader(signed), bytes.NewReader(signature), nil)
	if !errors.Is(err, pgperrors.ErrKeyExpired) {
		return err
	}
	then := &packet.Config{Time: func() time.Time { return made.CreationTime }}
	_, _, err = openpgp.VerifyDetachedSignature(key, bytes.NewReader(signed), bytes.NewReader(signature), then)
	// A key that was renewed after it signed has a self-signature that is not valid yet.
	if errors.Is(err, pgperrors.ErrSignatureExpired) && !made.SigExpired(time.Now()) {
		return nil
	}
	return err
}
