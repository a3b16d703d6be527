// RUN: tensorspool-opt %s -spool-infer-shapes | FileCheck %s

// Images keep their rank and channels, where a graph records no shapes.
// CHECK: "tf.CropAndResize"{{.*}} -> tensor<5x24x20x3xf32>
// CHECK: "tf.Conv2D"{{.*}} -> tensor<5x?x?x7xf32>
// CHECK: "tf.MaxPool"{{.*}} -> tensor<5x?x?x7xf32>
func.func @main(%image: tensor<1x?x?x3xf32>, %boxes: tensor<5x4xf32>, %owners: tensor<5xi32>,
                %filter: tensor<3x3x3x7xf32>) -> tensor<*xf32> {
  %size = "tf.Const"() {value = dense<[24, 20]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.CropAndResize"(%image, %boxes, %owners, %size) {method = "bilinear", extrapolation_value = 0.0 : f32}
      : (tensor<1x?x?x3xf32>, tensor<5x4xf32>, tensor<5xi32>, tensor<2xi32>) -> tensor<*xf32>
  %1 = "tf.Conv2D"(%0, %filter) {strides = [1, 1, 1, 1], padding = "VALID"}
      : (tensor<*xf32>, tensor<3x3x3x7xf32>) -> tensor<*xf32>
  %2 = "tf.MaxPool"(%1) {ksize = [1, 2, 2, 1], strides = [1, 2, 2, 1], padding = "SAME"}
      : (tensor<*xf32>) -> tensor<*xf32>
  return %2 : tensor<*xf32>
}
