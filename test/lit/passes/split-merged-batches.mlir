// RUN: tensorspool-opt %s -split-input-file -spool-split-merged-batches -spool-remove-dead-code | FileCheck %s

// Six heads share three keys. The product reads those where they lie.
// CHECK: %[[REPEATED:.*]] = "tf.Tile"
// CHECK: %[[KEYS:.*]] = "tf.Transpose"(%[[REPEATED]], {{.*}} -> tensor<3x2x4x5xf32>
// CHECK: %[[QUERIES:.*]] = "tf.Reshape"(%arg0, {{.*}} -> tensor<3x2x1x4xf32>
// CHECK: %[[SCORES:.*]] = "tf.BatchMatMulV2"(%[[QUERIES]], %[[KEYS]])
// CHECK: "tf.Reshape"(%[[SCORES]], {{.*}} -> tensor<6x1x5xf32>
func.func @main(%queries: tensor<6x1x4xf32>, %keys: tensor<5x3x1x4xf32>) -> tensor<6x1x5xf32> {
  %times = "tf.Const"() {value = dense<[1, 1, 2, 1]> : tensor<4xi32>} : () -> tensor<4xi32>
  %shape = "tf.Const"() {value = dense<[5, 6, 4]> : tensor<3xi32>} : () -> tensor<3xi32>
  %order = "tf.Const"() {value = dense<[1, 2, 0]> : tensor<3xi32>} : () -> tensor<3xi32>
  %0 = "tf.Tile"(%keys, %times) {T = f32} : (tensor<5x3x1x4xf32>, tensor<4xi32>) -> tensor<5x3x2x4xf32>
  %1 = "tf.Reshape"(%0, %shape) {T = f32} : (tensor<5x3x2x4xf32>, tensor<3xi32>) -> tensor<5x6x4xf32>
  %2 = "tf.Transpose"(%1, %order) {T = f32} : (tensor<5x6x4xf32>, tensor<3xi32>) -> tensor<6x4x5xf32>
  %3 = "tf.BatchMatMulV2"(%queries, %2) {T = f32} : (tensor<6x1x4xf32>, tensor<6x4x5xf32>) -> tensor<6x1x5xf32>
  return %3 : tensor<6x1x5xf32>
}

// -----

// CHECK: %[[TAKEN:.*]] = "tf.GatherV2"(%arg0, %arg1, {{.*}}batch_dims = 2
// CHECK-NEXT: return %[[TAKEN]]
func.func @main(%x: tensor<2x3x4xf32>, %at: tensor<2x3x4xi32>) -> tensor<2x3x4xf32> {
  %rows = "tf.Const"() {value = dense<[6, 4]> : tensor<2xi32>} : () -> tensor<2xi32>
  %shape = "tf.Const"() {value = dense<[2, 3, 4]> : tensor<3xi32>} : () -> tensor<3xi32>
  %axis = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.Reshape"(%x, %rows) {T = f32} : (tensor<2x3x4xf32>, tensor<2xi32>) -> tensor<6x4xf32>
  %1 = "tf.Reshape"(%at, %rows) {T = i32} : (tensor<2x3x4xi32>, tensor<2xi32>) -> tensor<6x4xi32>
  %2 = "tf.GatherV2"(%0, %1, %axis) {batch_dims = 1} : (tensor<6x4xf32>, tensor<6x4xi32>, tensor<i32>) -> tensor<6x4xf32>
  %3 = "tf.Reshape"(%2, %shape) {T = f32} : (tensor<6x4xf32>, tensor<3xi32>) -> tensor<2x3x4xf32>
  return %3 : tensor<2x3x4xf32>
}
