// RUN: tensorspool-opt %s -spool-checkpoint-loops | FileCheck %s

!tape = tensor<!tf_type.variant>
!variable = tensor<!tf_type.resource<tensor<f32>>>
!int = tensor<i32>
!real = tensor<f32>

// CHECK-LABEL: @main
// CHECK: spool.checkpointed_loop{{.*}}fixed_bytes = 5{{.*}}limit = 1000{{.*}}roles = [0, 2], steps = @steps
// CHECK: spool.list.pop{{.*}}spool.only_popped

// The loop's own condition is asked only if the run goes on. A repeated step recalls what it read.
// CHECK-LABEL: private @steps
// CHECK: spool.tapes_fit
// CHECK: scf.if
// CHECK-NEXT: "tf.Less"
// CHECK: spool.truth %arg1
// CHECK: spool.recall
// CHECK: else
// CHECK-NEXT: %[[READ:.*]] = "tf.ReadVariableOp"
// CHECK-NEXT: spool.note %[[READ]]
func.func @main(%start: !real, %last: !real, %v: !variable, %any: !int) -> !real attributes {spool.gradient_memory = 1000} {
  %empty = spool.list.empty %any, %any {element_dtype = f32} : (!int, !int) -> !tape
  %end:2 = scf.while (%x = %start, %tape = %empty) : (!real, !tape) -> (!real, !tape) {
    %0 = "tf.Less"(%x, %last) : (!real, !real) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %x, %tape : !real, !tape
  } do {
  ^bb0(%x: !real, %tape: !tape):
    %0 = "tf.ReadVariableOp"(%v) {_stateful, dtype = f32} : (!variable) -> !real
    %1 = "tf.Mul"(%x, %0) {T = f32} : (!real, !real) -> !real
    %2 = spool.list.push %tape, %x : (!tape, !real) -> !tape
    scf.yield %1, %2 : !real, !tape
  }
  %popped:2 = spool.list.pop %end#1, %any : (!tape, !int) -> (!tape, !real)
  return %popped#1 : !real
}
