// RUN: tensorspool-opt %s -spool-widen-weights -spool-hoist-invariants | FileCheck %s

!matrix = tensor<4x4xbf16>

// The weights are converted before the loop. A product of two values that change stays as it is.
// CHECK: %[[WEIGHTS:.*]] = "tf.Cast"(%arg0) {{.*}} -> tensor<4x4xf32>
// CHECK: scf.while
// CHECK: %[[X:.*]] = "tf.Cast"({{.*}} -> tensor<4x4xf32>
// CHECK-NEXT: %[[WIDE:.*]] = "tf.MatMul"(%[[X]], %[[WEIGHTS]]) {T = f32}
// CHECK-NEXT: %[[Y:.*]] = "tf.Cast"(%[[WIDE]]) {{.*}} -> tensor<4x4xbf16>
// CHECK-NEXT: "tf.MatMul"(%[[Y]], %[[Y]]) {T = bf16}
func.func @main(%weights: !matrix, %start: !matrix, %more: tensor<i1>) -> !matrix {
  %end = scf.while (%x = %start) : (!matrix) -> !matrix {
    %0 = spool.truth %more : tensor<i1>
    scf.condition(%0) %x : !matrix
  } do {
  ^bb0(%x: !matrix):
    %0 = "tf.MatMul"(%x, %weights) {T = bf16} : (!matrix, !matrix) -> !matrix
    %1 = "tf.MatMul"(%0, %0) {T = bf16} : (!matrix, !matrix) -> !matrix
    scf.yield %1 : !matrix
  }
  return %end : !matrix
}
