// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -spool-amend-ops | FileCheck %s

// A NaN in either operand wins. Integers have none.
// CHECK-LABEL: func @main
// CHECK: %[[MAX:.*]] = "tf.Maximum"(%arg0, %arg1)
// CHECK-NEXT: %[[LEFT:.*]] = "tf.IsNan"(%arg0)
// CHECK-NEXT: %[[KEPT:.*]] = "tf.SelectV2"(%[[LEFT]], %arg0, %[[MAX]])
// CHECK-NEXT: %[[RIGHT:.*]] = "tf.IsNan"(%arg1)
// CHECK-NEXT: %[[BOTH:.*]] = "tf.SelectV2"(%[[RIGHT]], %arg1, %[[KEPT]])
// CHECK-NEXT: %[[WHOLE:.*]] = "tf.Maximum"(%arg2, %arg2)
// CHECK-NEXT: return %[[BOTH]], %[[WHOLE]]
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>, %n: tensor<i32>) -> (tensor<4xf32>, tensor<i32>) {
  %0 = "tf.Maximum"(%x, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = "tf.Maximum"(%n, %n) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %0, %1 : tensor<4xf32>, tensor<i32>
}

// -----

// A narrow cast goes through 32 bits, and saturates from there.
// CHECK-LABEL: func @main
// CHECK: %[[WIDE:.*]] = "tf.SelectV2"{{.*}} -> tensor<4xi32>
// CHECK-NEXT: %[[LEAST:.*]] = "tf.Const"{{.*}}dense<-32768>
// CHECK-NEXT: %[[ABOVE:.*]] = "tf.Maximum"(%[[WIDE]], %[[LEAST]])
// CHECK-NEXT: %[[MOST:.*]] = "tf.Const"{{.*}}dense<32767>
// CHECK-NEXT: %[[BELOW:.*]] = "tf.Minimum"(%[[ABOVE]], %[[MOST]])
// CHECK-NEXT: "tf.Cast"(%[[BELOW]]) {{.*}}-> tensor<4xi16>
func.func @main(%x: tensor<4xf32>) -> tensor<4xi16> {
  %0 = "tf.Cast"(%x) : (tensor<4xf32>) -> tensor<4xi16>
  return %0 : tensor<4xi16>
}

// -----

func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @+1 {{must have static shapes}}
  %0 = "tf.Relu"(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
