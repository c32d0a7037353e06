package mcmc_test

import (
	"testing"

	"github.com/axle/axle"
	"github.com/axle/axle/internal/testing/devicetest"
	"github.com/axle/axle/internal/testing/expect"
	"github.com/axle/axle/internal/testing/memcap"
	"github.com/axle/axle/mcmc"
)

func TestDrawsPastTheProcessLimit(t *testing.T) {
	t.Setenv("GOMAXPROCS", "2")
	if !memcap.EnterWithRoom(t, "-d", 400<<20) {
		return
	}
	m := model(standardNormal, mcmc.Param{Name: "x", Shape: []int{100}})
	_, err := mcmc.Sample(t.Context(), devicetest.Open(t, "cpu"), m, mcmc.Options{Warmup: -1, Draws: 250_000}) // 800 MB
	expect.Error(t, err, axle.ErrOutOfMemory, "keeping the draws")
}
