package mcmc

import (
	"fmt"
	"maps"
	"slices"

	"github.com/axle/axle/internal/bridge"
)

// variables returns all that is kept of the draw at q, in the order of Result.Names. The key is that draw's own.
func (s *Space) variables(q, key tensor) (names []string, all tensors) {
	values := s.Constrain(q)
	for _, p := range s.model.Params {
		names, all = append(names, p.Name), append(all, values[p.Name])
	}
	// keep adds the results of one of the model's functions, which may make random draws only from freshKey.
	keep := func(op string, f func(Values) Values, freshKey tensor, advice string) {
		repeated := watchDraws(freshKey)
		results := f(maps.Clone(values))
		for _, name := range slices.Sorted(maps.Keys(results)) {
			t := s.explain(op, results[name])
			switch earlier := values[name]; {
			case earlier == t:
				continue // the function has added to the Values that it got
			case earlier != nil:
				t = failed(op, fmt.Errorf("%q is already the name of a parameter or a derived value", name))
			case repeated(t):
				t = failed(op, fmt.Errorf("%q depends on random numbers that would be the same in every draw; %s", name, advice))
			}
			values[name] = t
			names, all = append(names, name), append(all, t)
		}
	}
	if s.model.Derived != nil {
		keep("Derived", s.model.Derived, nil, "compute it in Model.Generate, which gets a new key for each draw")
	}
	if s.model.Generate != nil {
		generate := func(v Values) Values { return s.model.Generate(v, key) }
		keep("Generate", generate, key, "use the key that Model.Generate is given, or those that random.Split makes of it")
	}
	return names, all
}

// watchDraws returns a test of whether a tensor depends on a random draw that is made from now on, other than from
// freshKey, which may be nil. A model's functions are traced once, so such a draw would repeat at every call.
func watchDraws(freshKey tensor) (repeated func(tensor) bool) {
	return bridge.WatchDraws(freshKey)
}
