// RUN: tensorspool-opt %s -spool-orient-factors -spool-remove-dead-code | FileCheck %s

!column = tensor<4x1xf32>
!matrix = tensor<4x4xf32>

// Weights that multiply a column are transposed once. A matrix that changes is not, and a transpose of it
// becomes a flag.
// CHECK: %[[WEIGHTS:.*]] = "tf.Transpose"(%arg0
// CHECK: scf.while
// CHECK: ^bb0(%[[X:.*]]: tensor<4x1xf32>, %[[M:.*]]: tensor<4x4xf32>)
// CHECK-NEXT: %[[Y:.*]] = "tf.MatMul"(%[[WEIGHTS]], %[[X]]) {{.*}}transpose_a = true
// CHECK-NEXT: %[[Z:.*]] = "tf.MatMul"(%[[M]], %[[Y]]) {{.*}}transpose_a = false
// CHECK-NEXT: "tf.MatMul"(%[[M]], %[[Z]]) {{.*}}transpose_a = true
func.func @main(%weights: !matrix, %start: !column, %more: tensor<i1>) -> !column {
  %order = "tf.Const"() {value = dense<[1, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %end:2 = scf.while (%x = %start, %m = %weights) : (!column, !matrix) -> (!column, !matrix) {
    %0 = spool.truth %more : tensor<i1>
    scf.condition(%0) %x, %m : !column, !matrix
  } do {
  ^bb0(%x: !column, %m: !matrix):
    %0 = "tf.MatMul"(%weights, %x) {T = f32, transpose_a = false} : (!matrix, !column) -> !column
    %1 = "tf.MatMul"(%m, %0) {T = f32, transpose_a = false} : (!matrix, !column) -> !column
    %2 = "tf.Transpose"(%m, %order) {T = f32} : (!matrix, tensor<2xi32>) -> !matrix
    %3 = "tf.MatMul"(%2, %1) {T = f32, transpose_a = false} : (!matrix, !column) -> !column
    %4 = "tf.Neg"(%m) {T = f32} : (!matrix) -> !matrix
    scf.yield %3, %4 : !column, !matrix
  }
  return %end#0 : !column
}
