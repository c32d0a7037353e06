package mcmcplot_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/axle/axle"
	"github.com/axle/axle/dist"
	"github.com/axle/axle/mcmc"
	"github.com/axle/axle/mcmc/mcmcplot"
)

func ExampleSave() {
	dev, err := axle.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	result, err := mcmc.Sample(context.Background(), dev, mcmc.Model{
		Params:     []mcmc.Param{{Name: "rate", Constraint: mcmc.Positive()}},
		LogDensity: func(v mcmc.Values) *axle.Tensor { return dist.Gamma(3, 2).LogProb(v["rate"]) },
	}, mcmc.Options{})
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "plots")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	fmt.Println(mcmcplot.Save(filepath.Join(dir, "rate.png"), result))
	// Output: <nil>
}
