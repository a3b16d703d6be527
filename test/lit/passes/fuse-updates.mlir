// RUN: tensorspool-opt %s -spool-fuse-updates -spool-remove-dead-code | FileCheck %s

!rows = tensor<1000x8xf32>
!int = tensor<i32>

// The running sum goes into the branch, where one row of it is updated or nothing is.
// CHECK: ^bb0(%[[SUM:[a-z0-9]+]]:
// CHECK-NEXT: %[[NEXT:.*]] = scf.if
// CHECK-NEXT: spool.add_segments %[[SUM]],
// CHECK: else
// CHECK-NEXT: scf.yield %[[SUM]]
// CHECK-NOT: AddN
// CHECK: scf.yield %[[NEXT]]
func.func @main(%start: !rows, %row: tensor<8xf32>, %index: !int, %count: !int, %flag: tensor<i1>) -> !rows {
  %truth = spool.truth %flag : tensor<i1>
  %end = scf.while (%sum = %start) : (!rows) -> !rows {
    scf.condition(%truth) %sum : !rows
  } do {
  ^bb0(%sum: !rows):
    %term = scf.if %truth -> !rows {
      %0 = "tf.UnsortedSegmentSum"(%row, %index, %count) : (tensor<8xf32>, !int, !int) -> !rows
      scf.yield %0 : !rows
    } else {
      %0 = "tf.ZerosLike"(%start) : (!rows) -> !rows
      scf.yield %0 : !rows
    }
    %next = "tf.AddN"(%sum, %term) : (!rows, !rows) -> !rows
    scf.yield %next : !rows
  }
  return %end : !rows
}
