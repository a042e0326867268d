// Package rsakey generates RSA keys fast enough for a plugin call's time limit.
//
// Nearly all the time of generating a key goes into rejecting numbers that are not prime. The standard library does that
// with 128-bit products, which WebAssembly lacks, and takes about a second for each key. Here a sieve and Fermat
// tests with narrow limbs find the primes, and the standard library checks the key.
package rsakey

import (
	"crypto/rand"
	"crypto/rsa"
	"math/big"
	"sync"
)

const (
	primeBits      = 1024
	publicExponent = 65537
	// sieveLimit is about where a further prime in the sieve costs more than the Fermat tests that it saves.
	sieveLimit = 1 << 17
	// window is how many odd numbers one sieve covers. About one in 355 is prime.
	window = 2048
)

// Generate returns a key of 2,048 bits.
func Generate() (*rsa.PrivateKey, error) {
	p, q, one := prime(), prime(), big.NewInt(1)
	belowP, belowQ := new(big.Int).Sub(p, one), new(big.Int).Sub(q, one)
	d := new(big.Int).ModInverse(big.NewInt(publicExponent), new(big.Int).Mul(belowP, belowQ))
	key := &rsa.PrivateKey{
		PublicKey: rsa.PublicKey{N: new(big.Int).Mul(p, q), E: publicExponent},
		D:         d,
		Primes:    []*big.Int{p, q},
		// The standard library would find Qinv by a slow exponentiation.
		Precomputed: rsa.PrecomputedValues{
			Dp: new(big.Int).Mod(d, belowP), Dq: new(big.Int).Mod(d, belowQ), Qinv: new(big.Int).ModInverse(q, p),
		},
	}
	key.Precompute()
	return key, key.Validate()
}

// prime searches upward from a random number, for a prime p such that the public exponent does not divide p-1.
func prime() *big.Int {
	for {
		start := make([]byte, primeBits/8)
		rand.Read(start)
		// With the top two bits set, the product of two primes has its full length.
		start[0] |= 0xc0
		start[len(start)-1] |= 1
		base := new(big.Int).SetBytes(start)
		for step, isComposite := range sieve(base) {
			if isComposite {
				continue
			}
			candidate := new(big.Int).Add(base, big.NewInt(int64(2*step)))
			if candidate.BitLen() == primeBits && remainder(candidate, publicExponent) != 1 && isProbablyPrime(candidate) {
				return candidate
			}
		}
	}
}

// isProbablyPrime is only for a number that was drawn at random, and not chosen to deceive. At this size, the chance
// that such a number passes even one Fermat test without being prime is below 2^-100.
func isProbablyPrime(candidate *big.Int) bool {
	return passesFermatTest(candidate, 2) && passesFermatTest(candidate, 3) && passesFermatTest(candidate, 5)
}

// sieve says for each step whether the odd number base+2*step has a small factor.
func sieve(base *big.Int) []bool {
	isComposite := make([]bool, window)
	for _, factor := range oddPrimes() {
		distance := (factor - remainder(base, factor)) % factor
		if distance%2 == 1 {
			distance += factor
		}
		for step := distance / 2; step < window; step += factor {
			isComposite[step] = true
		}
	}
	return isComposite
}

var oddPrimes = sync.OnceValue(func() (primes []uint64) {
	isComposite := make([]bool, sieveLimit)
	for number := uint64(3); number < sieveLimit; number += 2 {
		if !isComposite[number] {
			primes = append(primes, number)
			for multiple := number * number; multiple < sieveLimit; multiple += number {
				isComposite[multiple] = true
			}
		}
	}
	return primes
})

// remainder needs a divisor below 2^32, and words of 64 bits.
func remainder(number *big.Int, divisor uint64) (rest uint64) {
	words := number.Bits()
	for i := len(words) - 1; i >= 0; i-- {
		rest = (rest<<32 | uint64(words[i])>>32) % divisor
		rest = (rest<<32 | uint64(uint32(words[i]))) % divisor
	}
	return rest
}
