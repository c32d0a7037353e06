package main

import (
	"math"
	"testing"

	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/mcmc"
)

func TestAgreementIsMeasuredInBothSidesErrors(t *testing.T) {
	ours := []mcmc.Stat{{Name: "x", Mean: 0, MCSE: 3, SD: 100, MCSESD: 3, ESSBulk: 1000}}
	against := func(name string, mean, sd, ofSD float64) (float64, error) {
		return agree(ours, []mcmc.Stat{{Name: name, Mean: mean, MCSE: 4, SD: sd, MCSESD: ofSD, ESSBulk: 10}})
	}
	expect.Same(t, expect.Must(against("x", 10, 120, 4)), 4.0)
	expect.Error(t, expect.Failure(against("x", 26, 100, 4)), nil, "x has mean 0")
	expect.Error(t, expect.Failure(against("x", 0, 126, 4)), nil, "sd 100")
	expect.Error(t, expect.Failure(against("x", 0, 120, 0)), nil, "sd 100")
	expect.Error(t, expect.Failure(against("x", math.NaN(), 100, 4)), nil, "NaN")
	expect.Error(t, expect.Failure(against("y", 0, 100, 4)), nil, "no draws of y")
	expect.Error(t, expect.Failure(agree(ours, nil)), nil, "takes a peer")
}
