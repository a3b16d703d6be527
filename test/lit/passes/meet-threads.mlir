// RUN: tensorspool-opt %s -spool-hoist-invariants -spool-meet-threads | FileCheck %s

!handle = tensor<!tf_type.resource<tensor<f32>>>
!number = tensor<f32>

// The read from before the loop keeps its value. The hoisted one is made again, with what follows from it.
// CHECK: %[[ONCE:.*]] = "tf.ReadVariableOp"(%arg1)
// CHECK-NOT: "tf.ReadVariableOp"
// CHECK: scf.while
// CHECK: } do {
// CHECK: %[[READ:.*]] = "tf.ReadVariableOp"(%arg1) {_loops_left = 1
// CHECK-NEXT: "tf.Exp"(%[[READ]])
// CHECK-NEXT: scf.while
// CHECK: "tf.Less"(%{{.*}}, %[[ONCE]])
// CHECK: spool.between_steps{{.*}}%arg1, %arg1, %[[READ]]{{.*}}keeps_turn = true
func.func @main(%start: !number, %rate: !handle) {
  %limit = "tf.ReadVariableOp"(%rate) {_stateful, dtype = f32} : (!handle) -> !number
  %end = scf.while (%state = %start) : (!number) -> !number {
    %0 = "tf.Less"(%state, %limit) : (!number, !number) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %state : !number
  } do {
  ^bb0(%state: !number):
    %0 = "tf.ReadVariableOp"(%rate) {_stateful, dtype = f32} : (!handle) -> !number
    %1 = "tf.Exp"(%0) : (!number) -> !number
    %2 = "tf.AddV2"(%state, %1) : (!number, !number) -> !number
    scf.yield %2 : !number
  }
  "tf.AssignVariableOp"(%rate, %end) {_stateful, dtype = f32} : (!handle, !number) -> ()
  return
}
