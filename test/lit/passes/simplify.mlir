// RUN: tensorspool-opt %s -split-input-file -spool-simplify -spool-remove-dead-code | FileCheck %s

!int = tensor<i32>

// A variable that is only passed on leaves the loop. Equal ops merge, and a cast to the same type goes.
// CHECK: scf.while (%{{[^,]*}}) :
// CHECK: %[[SQUARE:.*]] = "tf.Mul"(%arg1, %arg1)
// CHECK-NEXT: "tf.AddN"(%{{.*}}, %[[SQUARE]], %[[SQUARE]])
func.func @main(%start: !int, %n: !int) -> !int {
  %end:2 = scf.while (%i = %start, %limit = %n) : (!int, !int) -> (!int, !int) {
    %0 = "tf.Less"(%i, %limit) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %limit : !int, !int
  } do {
  ^bb0(%i: !int, %limit: !int):
    %0 = "tf.Mul"(%limit, %limit) : (!int, !int) -> !int
    %1 = "tf.Cast"(%limit) : (!int) -> !int
    %2 = "tf.Mul"(%1, %limit) : (!int, !int) -> !int
    %3 = "tf.AddN"(%i, %0, %2) : (!int, !int, !int) -> !int
    scf.yield %3, %limit : !int, !int
  }
  return %end#0 : !int
}

// -----

!int = tensor<i32>
!list = tensor<!tf_type.variant>

// Only a scatter to every slot in order is an unstacking.
// CHECK: spool.list.unstack %arg0
// CHECK-COUNT-2: spool.list.scatter %arg0
func.func @main(%rows: tensor<2x3xf32>, %length: !int) -> (!list, !list, !list) {
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %two = "tf.Const"() {value = dense<2> : !int} : () -> !int
  %up = "tf.Const"() {value = dense<[0, 1]> : tensor<2xi32>} : () -> tensor<2xi32>
  %down = "tf.Const"() {value = dense<[1, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = spool.list.scatter %rows, %up, %any, %two : (tensor<2x3xf32>, tensor<2xi32>, !int, !int) -> !list
  %1 = spool.list.scatter %rows, %down, %any, %two : (tensor<2x3xf32>, tensor<2xi32>, !int, !int) -> !list
  %2 = spool.list.scatter %rows, %up, %any, %length : (tensor<2x3xf32>, tensor<2xi32>, !int, !int) -> !list
  return %0, %1, %2 : !list, !list, !list
}
