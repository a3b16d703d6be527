// RUN: tensorspool-opt %s -split-input-file -spool-lift-arrays | FileCheck %s

!handle = tensor<2x!tf_type.resource>
!int = tensor<i32>
!float = tensor<f32>

// A stack passes through the loop and the branch that push to it.
// CHECK-LABEL: func @main
// CHECK: %[[EMPTY:[0-9]+]] = spool.list.empty
// CHECK: %[[FULL:[0-9]+]]:2 = scf.while ({{.*}}, %{{.*}} = %[[EMPTY]])
// CHECK: ^bb0(%{{.*}}, %[[BEFORE:.*]]: tensor<*x!tf_type.variant>)
// CHECK: %[[AFTER:.*]] = scf.if
// CHECK-NEXT: %[[PUSHED:.*]] = spool.list.push %[[BEFORE]]
// CHECK-NEXT: scf.yield %[[PUSHED]]
// CHECK-NEXT: else
// CHECK-NEXT: scf.yield %[[BEFORE]]
// CHECK: scf.yield %{{.*}}, %[[AFTER]]
// CHECK: spool.list.pop %[[FULL]]#1
func.func @main(%n: !int, %wanted: tensor<i1>) -> !int {
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %stack = "tf.StackV2"(%any) {elem_type = i32, _stateful} : (!int) -> !handle
  %end = scf.while (%i = %n) : (!int) -> !int {
    %0 = spool.truth %i : !int
    scf.condition(%0) %i : !int
  } do {
  ^bb0(%i: !int):
    %0 = spool.truth %wanted : tensor<i1>
    scf.if %0 {
      %1 = "tf.StackPushV2"(%stack, %i) {_stateful} : (!handle, !int) -> !int
    } else {
      %1 = "tf.Neg"(%i) : (!int) -> !int
    }
    %2 = "tf.AddV2"(%i, %any) : (!int, !int) -> !int
    scf.yield %2 : !int
  }
  %top = "tf.StackPopV2"(%stack) {_stateful} : (!handle) -> !int
  return %top : !int
}

// -----

!handle = tensor<2x!tf_type.resource>
!int = tensor<i32>
!float = tensor<f32>

// The first array is lifted. The second may be read twice at one slot, and the third written where it was read.
// CHECK-LABEL: func @main
// CHECK: spool.list.reserve
// CHECK-NEXT: spool.list.set {{.*}}spool.array
// CHECK-COUNT-2: spool.list.get {{.*}}spool.array
// CHECK-NOT: spool.list
// CHECK-COUNT-2: "tf.TensorArrayV3"
// CHECK-NOT: spool.list
func.func @main(%n: !int, %i: !int, %j: !int, %x: !float) -> (!float, !float) {
  %a:2 = "tf.TensorArrayV3"(%n) {dtype = f32, clear_after_read = false, _stateful} : (!int) -> (!handle, !float)
  %0 = "tf.TensorArrayWriteV3"(%a#0, %i, %x, %a#1) {_stateful} : (!handle, !int, !float, !float) -> !float
  %1 = "tf.TensorArrayReadV3"(%a#0, %i, %0) {_stateful} : (!handle, !int, !float) -> !float
  %2 = "tf.TensorArrayReadV3"(%a#0, %j, %0) {_stateful} : (!handle, !int, !float) -> !float

  %b:2 = "tf.TensorArrayV3"(%n) {dtype = f32, clear_after_read = true, _stateful} : (!int) -> (!handle, !float)
  %3 = "tf.TensorArrayReadV3"(%b#0, %i, %b#1) {_stateful} : (!handle, !int, !float) -> !float
  %4 = "tf.TensorArrayReadV3"(%b#0, %j, %b#1) {_stateful} : (!handle, !int, !float) -> !float

  %c:2 = "tf.TensorArrayV3"(%n) {dtype = f32, clear_after_read = false, _stateful} : (!int) -> (!handle, !float)
  %5 = "tf.TensorArrayReadV3"(%c#0, %i, %c#1) {_stateful} : (!handle, !int, !float) -> !float
  %6 = "tf.TensorArrayWriteV3"(%c#0, %j, %x, %c#1) {_stateful} : (!handle, !int, !float, !float) -> !float
  return %1, %2 : !float, !float
}
