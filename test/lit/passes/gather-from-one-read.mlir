// RUN: tensorspool-opt %s -spool-gather-from-one-read | FileCheck %s

!tape = tensor<!tf_type.variant>
!variable = tensor<!tf_type.resource<tensor<9x4xf32>>>
!int = tensor<i32>
!row = tensor<4xf32>

// CHECK: %[[TABLE:.*]] = "tf.ReadVariableOp"(%arg0)
// CHECK-NEXT: scf.while
// CHECK-NOT: ResourceGather
// CHECK: "tf.GatherV2"(%[[TABLE]], %arg1,
func.func @main(%v: !variable, %i: !int, %flag: tensor<i1>) -> !row attributes {spool.gradient_memory = 1000} {
  %truth = spool.truth %flag : tensor<i1>
  %empty = spool.list.empty %i, %i {element_dtype = f32} : (!int, !int) -> !tape
  %end = scf.while (%tape = %empty) : (!tape) -> !tape {
    scf.condition(%truth) %tape : !tape
  } do {
  ^bb0(%tape: !tape):
    %0 = "tf.ResourceGather"(%v, %i) {_stateful, dtype = f32, batch_dims = 0} : (!variable, !int) -> !row
    %1 = spool.list.push %tape, %0 : (!tape, !row) -> !tape
    scf.yield %1 : !tape
  }
  %popped:2 = spool.list.pop %end, %i : (!tape, !int) -> (!tape, !row)
  return %popped#1 : !row
}
