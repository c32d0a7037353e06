package mcmc

import (
	"math"
	"math/bits"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"
)

// directLags is how many autocovariances are summed one by one. Chains that mix need no more,
// and for others a Fourier transform gives all the rest at about the same cost again.
const directLags = 48

// correlator estimates effective sample sizes of chains of one length.
type correlator struct {
	fft *fourier.FFT
}

// ess is the effective sample size of x, which holds two or more chains of n draws, and which it overwrites.
// It sums autocorrelations by Geyer's initial monotone sequence.
func (c *correlator) ess(x []float64, n int) float64 {
	within, pooled, means := variances(x, n)
	if pooled == 0 {
		return float64(len(x))
	} else if !(pooled < math.Inf(1)) {
		return math.NaN()
	}
	for i, mean := range means {
		chain := x[i*n:][:n]
		for j := range chain {
			chain[j] -= mean
		}
	}
	var all []float64
	correlation := func(lag int) float64 {
		if lag < directLags {
			return 1 - (within-autocovariance(x, n, lag))/pooled
		} else if all == nil {
			all = c.autocovariances(x, n)
		}
		return 1 - (within-all[lag])/pooled
	}

	sum, least := 0.0, math.Inf(1)
	even, odd := 1.0, correlation(1)
	for lag := 2; lag < n-2 && even+odd > 0; lag += 2 {
		least = min(least, even+odd)
		sum += least
		even, odd = correlation(lag), correlation(lag+1)
	}
	// The first term that is left out steadies the estimate for antithetic chains.
	if even+odd < 0 {
		even = max(even, 0)
	}
	return float64(len(x)) / max(2*sum-1+even, 1/math.Log10(float64(len(x))))
}

// autocovariance is the mean over the centred chains of their biased autocovariance at a lag.
func autocovariance(x []float64, n, lag int) float64 {
	var even, odd float64 // two sums, so that one addition need not wait for the last
	for chain := range slices.Chunk(x, n) {
		later := chain[lag:]
		for i := 1; i < len(later); i += 2 {
			even += chain[i-1] * later[i-1]
			odd += chain[i] * later[i]
		}
		if last := len(later) - 1; last%2 == 0 {
			even += chain[last] * later[last]
		}
	}
	return (even + odd) / float64(len(x))
}

// autocovariances is autocovariance at every lag.
func (c *correlator) autocovariances(x []float64, n int) []float64 {
	size := 2 << bits.Len(uint(n-1)) // room for as many zeros as draws, so that nothing wraps round
	if c.fft == nil {
		c.fft = fourier.NewFFT(size)
	}
	padded, spectrum, power := make([]float64, size), make([]complex128, size/2+1), make([]complex128, size/2+1)
	scale := 1 / (float64(size) * float64(len(x)))
	for chain := range slices.Chunk(x, n) {
		copy(padded, chain)
		for i, z := range c.fft.Coefficients(spectrum, padded) {
			power[i] += complex((real(z)*real(z)+imag(z)*imag(z))*scale, 0)
		}
	}
	return c.fft.Sequence(padded, power)
}
