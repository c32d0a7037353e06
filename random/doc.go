// Package random draws random tensors from keys. There is no hidden state: a draw is a function of its
// key and shape, so it repeats exactly, is safe from any goroutine, and works under every transform.
//
// Use a key once. [Split] and [Fold] make new, independent keys from an old one:
//
//	keys := random.Split(random.Key(dev, 42), 2)
//	weights := random.Normal(keys[0], axle.Float32, 784, 10)
//	order := random.Permutation(random.Fold(keys[1], epoch), 60000)
//
// A key is a tensor, a Uint32 vector of length 2, and draws are made on its device. Under [axle.Jit], pass the
// key or a step number as an input: a captured key is a constant, and gives the same draw at every call.
//
// The generator is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011), applied to each element's
// position. Every function gives the same bits on every device, except [Normal], which agrees to within rounding.
// It is not for cryptography.
package random
