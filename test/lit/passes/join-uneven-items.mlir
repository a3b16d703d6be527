// RUN: tensorspool-opt %s -spool-join-uneven-items -spool-remove-dead-code | FileCheck %s

!list = tensor<!tf_type.variant>
!int = tensor<i32>
!item = tensor<?xi32>

// The list whose lengths are wanted keeps its items. The other gets rows.
// CHECK: spool.list.empty
// CHECK: scf.while
// CHECK: spool.list.append_rows
// CHECK-NEXT: spool.list.set
// CHECK-NOT: spool.list.set
// CHECK: spool.list.stack
// CHECK-NEXT: "tf.TensorListConcatV2"
func.func @main(%n: !int) -> (!item, tensor<?xi64>) {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %shape = "tf.Const"() {value = dense<-1> : tensor<1xi32>} : () -> tensor<1xi32>
  %none = "tf.Const"() {value = dense<> : tensor<0xi64>} : () -> tensor<0xi64>
  %empty = spool.list.reserve %shape, %n {element_dtype = i32} : (tensor<1xi32>, !int) -> !list
  %end:3 = scf.while (%i = %zero, %a = %empty, %b = %empty) : (!int, !list, !list) -> (!int, !list, !list) {
    %0 = "tf.Less"(%i, %n) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %a, %b : !int, !list, !list
  } do {
  ^bb0(%i: !int, %a: !list, %b: !list):
    %0 = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
    %1 = "tf.Range"(%zero, %i, %one) : (!int, !int, !int) -> !item
    %2 = spool.list.set %a, %i, %1 : (!list, !int, !item) -> !list
    %3 = spool.list.set %b, %i, %1 : (!list, !int, !item) -> !list
    scf.yield %0, %2, %3 : !int, !list, !list
  }
  %a:2 = "tf.TensorListConcatV2"(%end#1, %shape, %none) : (!list, tensor<1xi32>, tensor<0xi64>) -> (!item, tensor<?xi64>)
  %b:2 = "tf.TensorListConcatV2"(%end#2, %shape, %none) : (!list, tensor<1xi32>, tensor<0xi64>) -> (!item, tensor<?xi64>)
  return %a#0, %b#1 : !item, tensor<?xi64>
}
