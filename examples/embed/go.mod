module github.com/axle/axle/examples/embed

go 1.26.0

require (
	github.com/gomlx/go-huggingface v0.4.0
	github.com/axle/axle v0.0.0
)

replace github.com/axle/axle => ../../
