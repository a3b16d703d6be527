// RUN: tensorspool-opt %s -split-input-file -spool-keep-rounding | FileCheck %s

!v = tensor<4xf32>

// A product is hidden from the sum that it reaches, even through an op that XLA would drop. One that reaches no
// sum stays as it is.
// CHECK-LABEL: func @main
// CHECK: %[[SQUARE:.*]] = "tf.Pow"(%arg0
// CHECK-NEXT: %[[NAN:.*]] = "tf.IsNan"(%[[SQUARE]])
// CHECK: %[[HIDDEN:.*]] = "tf.SelectV2"(%[[NAN]], %{{.*}}, %[[SQUARE]])
// CHECK-NEXT: %[[ABS:.*]] = "tf.Abs"(%[[HIDDEN]])
// CHECK-NEXT: %[[REST:.*]] = "tf.Sub"(%arg1, %[[ABS]])
// CHECK-NEXT: %[[LAST:.*]] = "tf.Mul"(%[[REST]], %arg1)
// CHECK-NEXT: return %[[LAST]]
func.func @main(%x: !v, %y: !v) -> !v {
  %two = "tf.Const"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.Pow"(%x, %two) : (!v, tensor<f32>) -> !v
  %1 = "tf.Abs"(%0) : (!v) -> !v
  %2 = "tf.Sub"(%y, %1) : (!v, !v) -> !v
  %3 = "tf.Mul"(%2, %y) : (!v, !v) -> !v
  return %3 : !v
}

// -----

// A divisor whose reciprocal is inexact no longer looks constant.
// CHECK-LABEL: func @main
// CHECK: %[[DIVISOR:.*]] = "tf.SelectV2"(%{{.*}}, %arg0, %{{.*}})
// CHECK-NEXT: "tf.RealDiv"(%arg0, %[[DIVISOR]])
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %three = "tf.Const"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "tf.RealDiv"(%x, %three) : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// A long sum is one of runs.
// CHECK-LABEL: func @main
// CHECK: "tf.Sum"{{.*}}(tensor<16x256xf32>, {{.*}} -> tensor<16x1xf32>
// CHECK: "tf.Sum"{{.*}}(tensor<16xf32>, {{.*}} -> tensor<1xf32>
func.func @main(%x: tensor<4096xf32>) -> tensor<f32> {
  %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Sum"(%x, %axis) : (tensor<4096xf32>, tensor<i32>) -> tensor<f32>
  return %0 : tensor<f32>
}
