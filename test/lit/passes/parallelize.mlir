// RUN: tensorspool-opt %s -spool-parallelize | FileCheck %s

!list = tensor<!tf_type.variant>
!int = tensor<i32>

// The first loop fills the rows of a tensor. The second also carries a sum, and stays as it is.
// CHECK: %[[ROWS:.*]] = spool.buffer
// CHECK: %{{.*}}, %[[FILLED:.*]] = spool.parallel %{{.*}}, %[[ROWS]] {{.*}}lanes = {{.*}}raises
// CHECK-NEXT: ^bb0(%[[STEP:.*]]: tensor<i64>, %[[OUT:.*]]: tensor<?xi32>)
// CHECK: spool.store %[[OUT]], %{{.*}}, %[[STEP]]
// CHECK: spool.list.unstack %[[FILLED]]
// CHECK: scf.while
// CHECK: spool.list.set
// CHECK-NOT: spool.parallel
func.func @main(%n: !int) -> (!list, !list) {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %slots = spool.list.reserve %any, %n {element_dtype = i32} : (!int, !int) -> !list
  %mapped:2 = scf.while (%i = %zero, %out = %slots) : (!int, !list) -> (!int, !list) {
    %0 = "tf.Less"(%i, %n) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %out : !int, !list
  } do {
  ^bb0(%i: !int, %out: !list):
    %0 = "tf.AddV2"(%i, %one) {T = i32} : (!int, !int) -> !int
    %1 = spool.list.set %out, %i, %0 : (!list, !int, !int) -> !list
    scf.yield %0, %1 : !int, !list
  }
  %scanned:3 = scf.while (%i = %zero, %sum = %zero, %out = %slots) : (!int, !int, !list) -> (!int, !int, !list) {
    %0 = "tf.Less"(%i, %n) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %sum, %out : !int, !int, !list
  } do {
  ^bb0(%i: !int, %sum: !int, %out: !list):
    %0 = "tf.AddV2"(%i, %one) {T = i32} : (!int, !int) -> !int
    %1 = "tf.AddV2"(%sum, %i) {T = i32} : (!int, !int) -> !int
    %2 = spool.list.set %out, %i, %1 : (!list, !int, !int) -> !list
    scf.yield %0, %1, %2 : !int, !int, !list
  }
  return %mapped#1, %scanned#2 : !list, !list
}
