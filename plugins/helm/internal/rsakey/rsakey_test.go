package rsakey

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"math/big"
	"testing"
)

func TestAKeyHasItsFullLengthAndSigns(t *testing.T) {
	key, err := Generate()
	if err != nil || key.N.BitLen() != 2048 {
		t.Fatal(key.N.BitLen(), err)
	}
	digest := make([]byte, 32)
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest)
	if err != nil || rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, digest, signature) != nil {
		t.Fatal(err)
	}
}

func TestTheSieveAndTheFermatTestsAgreeWithTheStandardLibrary(t *testing.T) {
	random, err := rand.Prime(rand.Reader, primeBits)
	if err != nil {
		t.Fatal(err)
	}
	// In the highest numbers every limb is full, so a sum that could overflow does. 2^1024-105 is prime.
	highest := new(big.Int).Lsh(big.NewInt(1), primeBits)
	for _, prime := range []*big.Int{random, highest.Sub(highest, big.NewInt(105))} {
		base := new(big.Int).Sub(prime, big.NewInt(500))
		for step, isComposite := range sieve(base)[:300] {
			candidate := new(big.Int).Add(base, big.NewInt(int64(2*step)))
			isPrime := candidate.ProbablyPrime(0)
			if (isComposite && isPrime) || isProbablyPrime(candidate) != isPrime || passesFermatTest(candidate, 5) != isPrime {
				t.Errorf("%v is prime: %v", candidate, isPrime)
			}
		}
	}
}
