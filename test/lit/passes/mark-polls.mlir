// RUN: tensorspool-opt %s -spool-mark-polls -spool-hoist-invariants | FileCheck %s

!handle = tensor<!tf_type.resource>
!matrix = tensor<1x1xf32>

// The loop ends by its weights too, but only through a product, so they leave the loop.
// CHECK: "tf.ReadVariableOp"(%arg2) {_ends_loop,
// CHECK: scf.while
// CHECK: "tf.ReadVariableOp"(%arg1) {_each_step, _ends_loop, _polls,
// CHECK: "tf.ReadVariableOp"(%arg3) {_each_step, _stateful
func.func @main(%start: !matrix, %limit: !handle, %weights: !handle, %message: !handle) -> !matrix {
  %end:2 = scf.while (%state = %start, %heard = %start) : (!matrix, !matrix) -> (!matrix, !matrix) {
    %0 = "tf.ReadVariableOp"(%limit) {_stateful, dtype = f32} : (!handle) -> !matrix
    %1 = "tf.Less"(%state, %0) : (!matrix, !matrix) -> tensor<1x1xi1>
    %2 = spool.truth %1 : tensor<1x1xi1>
    scf.condition(%2) %state, %heard : !matrix, !matrix
  } do {
  ^bb0(%state: !matrix, %heard: !matrix):
    %0 = "tf.ReadVariableOp"(%weights) {_stateful, dtype = f32} : (!handle) -> !matrix
    %1 = "tf.MatMul"(%state, %0) : (!matrix, !matrix) -> !matrix
    %2 = "tf.ReadVariableOp"(%message) {_stateful, dtype = f32} : (!handle) -> !matrix
    scf.yield %1, %2 : !matrix, !matrix
  }
  return %end#1 : !matrix
}
