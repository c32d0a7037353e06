// Scales the rows of a matrix, and sums the result.
func.func @main(%x: tensor<2x3xf32>, %scale: tensor<2xf32>) -> (tensor<2x3xf32>, tensor<f32>) {
  %rows = stablehlo.broadcast_in_dim %scale, dims = [0] : (tensor<2xf32>) -> tensor<2x3xf32>
  %y = stablehlo.multiply %x, %rows : tensor<2x3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%y init: %zero) applies stablehlo.add across dimensions = [0, 1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<f32>
  return %y, %sum : tensor<2x3xf32>, tensor<f32>
}
