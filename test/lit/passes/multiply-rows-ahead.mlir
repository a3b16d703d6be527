// RUN: tensorspool-opt %s -spool-multiply-rows-ahead -spool-remove-dead-code | FileCheck %s

!list = tensor<!tf_type.variant>
!int = tensor<i32>
!row = tensor<1x8xf32>

// Only the rows that are read one after another are multiplied ahead.
// CHECK: ^bb0(%[[I:[^:]*]]:
// CHECK: spool.mat_mul_of_row %{{.*}}, %arg1, %arg0, %[[I]]
// CHECK-NOT: spool.mat_mul_of_row
// CHECK: "tf.MatMul"
func.func @main(%rows: tensor<?x1x8xf32>, %weights: tensor<8x8xf32>, %start: !row, %n: !int) -> !row {
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %list = spool.list.unstack %rows, %any : (tensor<?x1x8xf32>, !int) -> !list
  %end:2 = scf.while (%i = %one, %sum = %start) : (!int, !row) -> (!int, !row) {
    %0 = "tf.Less"(%i, %n) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %sum : !int, !row
  } do {
  ^bb0(%i: !int, %sum: !row):
    %0 = spool.list.get %list, %i, %any : (!list, !int, !int) -> !row
    %1 = "tf.MatMul"(%0, %weights) {T = f32} : (!row, tensor<8x8xf32>) -> !row
    %far = "tf.Square"(%i) : (!int) -> !int
    %2 = spool.list.get %list, %far, %any : (!list, !int, !int) -> !row
    %3 = "tf.MatMul"(%2, %weights) {T = f32} : (!row, tensor<8x8xf32>) -> !row
    %4 = "tf.AddN"(%sum, %1, %3) : (!row, !row, !row) -> !row
    %5 = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
    scf.yield %5, %4 : !int, !row
  }
  return %end#1 : !row
}
