// Package htpasswd checks passwords against the hashes of an htpasswd file. The hub calls Check
// to refuse a file early, and the proxy calls Matches. No error quotes a hash.
package htpasswd

import (
	"crypto/sha1" //nolint:gosec // Existing files have such hashes.
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/GehirnInc/crypt"
	"github.com/GehirnInc/crypt/apr1_crypt"
	"github.com/GehirnInc/crypt/md5_crypt"
	"github.com/GehirnInc/crypt/sha256_crypt"
	"github.com/GehirnInc/crypt/sha512_crypt"
	"golang.org/x/crypto/bcrypt"
)

// These keep one check below about a third of a second, since any visitor can cause one.
const (
	maxBcryptCost = 12
	maxRounds     = 100_000
	maxPassword   = 256
)

var (
	errFormat = errors.New("the hash is not bcrypt, apr1, MD5-crypt, SHA-crypt, {SHA}, {SSHA} or {PLAIN}")
	errCost   = errors.New("the hash takes too long to check: bcrypt may have a cost of 12, and SHA-crypt 100,000 rounds")

	cryptForm  = regexp.MustCompile(`^\$(?:(apr1|1)|([56])(?:\$rounds=([0-9]{1,9}))?)\$[^$=]{1,16}\$[./0-9A-Za-z]{22,86}$`)
	bcryptForm = regexp.MustCompile(`^\$2[aby]\$([0-9]{2})\$[./0-9A-Za-z]{53}$`)
	crypters   = map[string]func() crypt.Crypter{"apr1": apr1_crypt.New, "1": md5_crypt.New, "5": sha256_crypt.New, "6": sha512_crypt.New}
)

// Check returns why a hash cannot be used, or nil.
func Check(hash string) error {
	_, err := parse(hash)
	return err
}

// Matches reports whether a password has a hash. It is false for any hash that Check refuses.
func Matches(hash, password string) bool {
	matches, err := parse(hash)
	return err == nil && len(password) <= maxPassword && matches([]byte(password))
}

func parse(hash string) (matches func(password []byte) bool, err error) {
	if parts := bcryptForm.FindStringSubmatch(hash); parts != nil {
		if cost, _ := strconv.Atoi(parts[1]); cost > maxBcryptCost {
			return nil, errCost
		}
		return func(password []byte) bool { return bcrypt.CompareHashAndPassword([]byte(hash), password) == nil }, nil
	}
	if parts := cryptForm.FindStringSubmatch(hash); parts != nil {
		if rounds, _ := strconv.Atoi(parts[3]); rounds > maxRounds {
			return nil, errCost
		}
		// The library reads the digest as part of a short salt that follows a number of rounds, so it is given the settings alone.
		settings := []byte(hash[:strings.LastIndexByte(hash, '$')])
		return func(password []byte) bool {
			got, err := crypters[parts[1]+parts[2]]().Generate(password, settings)
			return err == nil && equal([]byte(got), []byte(hash))
		}, nil
	}
	switch scheme, rest, _ := strings.Cut(hash, "}"); scheme {
	case "{PLAIN":
		if rest != "" {
			return func(password []byte) bool { return equal(password, []byte(rest)) }, nil
		}
	case "{SHA", "{SSHA":
		if stored, err := base64.StdEncoding.DecodeString(rest); err == nil && len(stored) >= sha1.Size {
			return func(password []byte) bool {
				sum := sha1.Sum(append(password, stored[sha1.Size:]...)) //nolint:gosec // As for the import.
				return equal(sum[:], stored[:sha1.Size])
			}, nil
		}
	}
	return nil, errFormat
}

func equal(a, b []byte) bool { return subtle.ConstantTimeCompare(a, b) == 1 }
