// RUN: tensorspool-opt %s -split-input-file -spool-stabilise-formulas -spool-remove-dead-code | FileCheck %s

!rows = tensor<?x3xf32>

// A softmax that is also returned stays.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[STABLE:.*]] = "tf.LogSoftmax"(%arg0)
// CHECK-NEXT: %[[SHARED:.*]] = "tf.Softmax"(%arg1)
// CHECK-NEXT: %[[LOG:.*]] = "tf.Log"(%[[SHARED]])
// CHECK-NEXT: return %[[STABLE]], %[[LOG]], %[[SHARED]]
func.func @main(%x: !rows, %y: !rows) -> (!rows, !rows, !rows) {
  %0 = "tf.Softmax"(%x) {T = f32} : (!rows) -> !rows
  %1 = "tf.Log"(%0) {T = f32} : (!rows) -> !rows
  %2 = "tf.Softmax"(%y) {T = f32} : (!rows) -> !rows
  %3 = "tf.Log"(%2) {T = f32} : (!rows) -> !rows
  return %1, %3, %2 : !rows, !rows, !rows
}

// -----

!one = tensor<f32>
!rows = tensor<?x3xf32>

// Ones that could change the shape of a sum stay in it.
// CHECK-LABEL: @main
// CHECK: %[[LOG:.*]] = "tf.Log1p"(%arg0)
// CHECK-NEXT: %[[EXP:.*]] = "tf.Expm1"(%[[LOG]])
// CHECK-NEXT: %[[SUM:.*]] = "tf.AddV2"(%[[EXP]]
// CHECK-NEXT: "tf.Log"(%[[SUM]])
func.func @main(%x: !rows) -> !rows {
  %one = "tf.Const"() {value = dense<1.0> : !one} : () -> !one
  %ones = "tf.Const"() {value = dense<1.0> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %0 = "tf.AddV2"(%one, %x) {T = f32} : (!one, !rows) -> !rows
  %1 = "tf.Log"(%0) {T = f32} : (!rows) -> !rows
  %2 = "tf.Exp"(%1) {T = f32} : (!rows) -> !rows
  %3 = "tf.Sub"(%2, %one) {T = f32} : (!rows, !one) -> !rows
  %4 = "tf.AddV2"(%3, %ones) {T = f32} : (!rows, tensor<2x3xf32>) -> !rows
  %5 = "tf.Log"(%4) {T = f32} : (!rows) -> !rows
  return %5 : !rows
}

// -----

!row = tensor<3xf32>

// A function that decreases turns the search around.
// CHECK-LABEL: @main
// CHECK: %[[PLACE:.*]] = "tf.ArgMin"(%arg0
// CHECK-NEXT: %[[MOST:.*]] = "tf.Max"(%arg1
// CHECK-NEXT: %[[ROOT:.*]] = "tf.Sqrt"(%[[MOST]])
// CHECK-NEXT: return %[[PLACE]], %[[ROOT]]
func.func @main(%x: !row, %y: !row) -> (tensor<i64>, tensor<f32>) {
  %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Sigmoid"(%x) {T = f32} : (!row) -> !row
  %1 = "tf.Neg"(%0) {T = f32} : (!row) -> !row
  %2 = "tf.ArgMax"(%1, %axis) {T = f32} : (!row, tensor<i32>) -> tensor<i64>
  %3 = "tf.Sqrt"(%y) {T = f32} : (!row) -> !row
  %4 = "tf.Max"(%3, %axis) {T = f32, keep_dims = false} : (!row, tensor<i32>) -> tensor<f32>
  return %2, %4 : tensor<i64>, tensor<f32>
}
