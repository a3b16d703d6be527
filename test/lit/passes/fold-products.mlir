// RUN: tensorspool-opt %s -split-input-file -spool-fold-products -spool-remove-dead-code | FileCheck %s

!table = tensor<100x32xf32>

// CHECK-LABEL: @main
// CHECK-NEXT: "tf.BatchMatMulV2"(%arg0, %arg1) {{.*}}adj_y = true
func.func @main(%x: tensor<?x1x32xf32>, %table: !table) -> tensor<?x1x100xf32> {
  %0 = "tf.Pack"(%table) {T = f32, axis = 0} : (!table) -> tensor<1x100x32xf32>
  %1 = "tf.BatchMatMulV2"(%x, %0) {T = f32, adj_y = true} : (tensor<?x1x32xf32>, tensor<1x100x32xf32>) -> tensor<?x1x100xf32>
  return %1 : tensor<?x1x100xf32>
}

// -----

!table = tensor<100x32xf32>

// CHECK-LABEL: @main
// CHECK: %[[ROWS:.*]] = "tf.BatchMatMulV2"(%arg1, %arg0) {{.*}}adj_x = true, adj_y = true{{.*}} -> tensor<?x1x100xf32>
// CHECK: "tf.Transpose"(%[[ROWS]], {{.*}} -> tensor<?x100x1xf32>
func.func @main(%table: !table, %columns: tensor<?x32x1xf32>) -> tensor<?x100x1xf32> {
  %0 = "tf.BatchMatMulV2"(%table, %columns) {T = f32} : (!table, tensor<?x32x1xf32>) -> tensor<?x100x1xf32>
  return %0 : tensor<?x100x1xf32>
}

// -----

!keys = tensor<2x1x32x50xf32>
!repeated = tensor<2x4x32x50xf32>
!scores = tensor<2x4x1x50xf32>

// Four heads become four rows. Where only the repeats give the result its heads, they stay.
// CHECK-LABEL: @main
// CHECK: %[[REPEATED:.*]] = "tf.Tile"
// CHECK: "tf.BatchMatMulV2"({{.*}} (tensor<2x4x32xf32>, tensor<2x32x50xf32>) -> tensor<2x4x50xf32>
// CHECK: "tf.BatchMatMulV2"(%arg1, %[[REPEATED]])
func.func @main(%four: tensor<2x4x1x32xf32>, %one: tensor<2x1x1x32xf32>, %keys: !keys) -> (!scores, !scores) {
  %times = "tf.Const"() {value = dense<[1, 4, 1, 1]> : tensor<4xi32>} : () -> tensor<4xi32>
  %0 = "tf.Tile"(%keys, %times) {T = f32} : (!keys, tensor<4xi32>) -> !repeated
  %1 = "tf.BatchMatMulV2"(%four, %0) {T = f32} : (tensor<2x4x1x32xf32>, !repeated) -> !scores
  %2 = "tf.BatchMatMulV2"(%one, %0) {T = f32} : (tensor<2x1x1x32xf32>, !repeated) -> !scores
  return %1, %2 : !scores, !scores
}
