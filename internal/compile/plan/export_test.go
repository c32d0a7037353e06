package plan

import "fmt"

// EachRegisterTile yields the name of each tile of sums in registers, while products have no other to choose.
func EachRegisterTile(yield func(string) bool) {
	all := registerSizes
	defer func() { registerSizes = all }()
	for _, size := range all {
		for _, t := range size.tiles {
			size.tiles = []gpuTile{t}
			if registerSizes = []tileSize{size}; !yield(fmt.Sprint(t)) {
				return
			}
		}
	}
}
