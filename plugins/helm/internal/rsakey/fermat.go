package rsakey

import "math/big"

// A limb is so narrow that all the products of one column add up within 64 bits, with no carry in between.
const (
	limbBits = 28
	limbMask = 1<<limbBits - 1
	limbs    = 37
)

// number is in base 2^limbBits, lowest limb first. R, in the comments, is 2^(limbs*limbBits).
type number [limbs]uint64

// passesFermatTest reports whether base^candidate is base modulo the odd candidate, as it is for every prime. The base
// must be at most 5, or a column could overflow.
func passesFermatTest(candidate *big.Int, base uint64) bool {
	// The power is held in Montgomery form: multiplied by R.
	one := new(big.Int).Lsh(big.NewInt(1), limbs*limbBits)
	one.Mod(one, candidate)
	modulus, power := split(candidate), split(one)
	// Each step of Newton's method doubles the number of correct bits.
	inverse := modulus[0]
	for range 4 {
		inverse *= 2 - modulus[0]*inverse
	}
	for bit := candidate.BitLen() - 1; bit >= 0; bit-- {
		square(&power, &modulus, -inverse, 1+(base-1)*uint64(candidate.Bit(bit)))
	}
	difference := join(&power)
	return difference.Sub(difference, one.Mul(one, new(big.Int).SetUint64(base))).Mod(difference, candidate).Sign() == 0
}

// square sets x to factor*x*x/R modulo n. The value of x is below 2n before and after.
func square(x, n *number, negatedInverse, factor uint64) {
	var t number
	for i := range limbs {
		a := x[i] * factor
		lowest := t[0] + a*x[0]
		m := lowest * negatedInverse & limbMask
		// Written out, because Go's loops are slow in WebAssembly.
		t[0] = t[1] + a*x[1] + m*n[1] + (lowest+m*n[0])>>limbBits
		t[1] = t[2] + a*x[2] + m*n[2]
		t[2] = t[3] + a*x[3] + m*n[3]
		t[3] = t[4] + a*x[4] + m*n[4]
		t[4] = t[5] + a*x[5] + m*n[5]
		t[5] = t[6] + a*x[6] + m*n[6]
		t[6] = t[7] + a*x[7] + m*n[7]
		t[7] = t[8] + a*x[8] + m*n[8]
		t[8] = t[9] + a*x[9] + m*n[9]
		t[9] = t[10] + a*x[10] + m*n[10]
		t[10] = t[11] + a*x[11] + m*n[11]
		t[11] = t[12] + a*x[12] + m*n[12]
		t[12] = t[13] + a*x[13] + m*n[13]
		t[13] = t[14] + a*x[14] + m*n[14]
		t[14] = t[15] + a*x[15] + m*n[15]
		t[15] = t[16] + a*x[16] + m*n[16]
		t[16] = t[17] + a*x[17] + m*n[17]
		t[17] = t[18] + a*x[18] + m*n[18]
		t[18] = t[19] + a*x[19] + m*n[19]
		t[19] = t[20] + a*x[20] + m*n[20]
		t[20] = t[21] + a*x[21] + m*n[21]
		t[21] = t[22] + a*x[22] + m*n[22]
		t[22] = t[23] + a*x[23] + m*n[23]
		t[23] = t[24] + a*x[24] + m*n[24]
		t[24] = t[25] + a*x[25] + m*n[25]
		t[25] = t[26] + a*x[26] + m*n[26]
		t[26] = t[27] + a*x[27] + m*n[27]
		t[27] = t[28] + a*x[28] + m*n[28]
		t[28] = t[29] + a*x[29] + m*n[29]
		t[29] = t[30] + a*x[30] + m*n[30]
		t[30] = t[31] + a*x[31] + m*n[31]
		t[31] = t[32] + a*x[32] + m*n[32]
		t[32] = t[33] + a*x[33] + m*n[33]
		t[33] = t[34] + a*x[34] + m*n[34]
		t[34] = t[35] + a*x[35] + m*n[35]
		t[35] = a*x[36] + m*n[36]
	}
	var carry uint64
	for i := range limbs {
		carry += t[i]
		x[i], carry = carry&limbMask, carry>>limbBits
	}
}

func split(value *big.Int) (parts number) {
	rest := new(big.Int).Set(value)
	for i := 0; rest.Sign() > 0; i++ {
		parts[i] = uint64(rest.Bits()[0]) & limbMask
		rest.Rsh(rest, limbBits)
	}
	return parts
}

func join(parts *number) *big.Int {
	value, part := new(big.Int), new(big.Int)
	for i := limbs - 1; i >= 0; i-- {
		value.Lsh(value, limbBits).Add(value, part.SetUint64(parts[i]))
	}
	return value
}
