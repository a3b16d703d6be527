// RUN: tensorspool-opt %s -split-input-file -spool-write-in-place -spool-remove-dead-code | FileCheck %s

!buffer = tensor<8xf32>
!part = tensor<1xf32>
!at = tensor<1xi32>

// A branch gives only what it would write, where, and whether it would.
// CHECK-LABEL: func @main
// CHECK: %[[GIVEN:.*]]:3 = scf.if {{.*}} -> (tensor<1xf32>, tensor<1xi32>, tensor<i1>)
// CHECK-NOT: tf.XlaDynamicUpdateSlice
// CHECK: %[[OLD:.*]] = "tf.Slice"(%{{.*}}, %[[GIVEN]]#1,
// CHECK-NEXT: "tf.SelectV2"(%[[GIVEN]]#2, %[[GIVEN]]#0, %[[OLD]])
func.func @main(%start: !buffer, %part: !part, %at: !at, %flag: tensor<i1>) -> !buffer {
  %0 = scf.while (%before = %start) : (!buffer) -> !buffer {
    %more = spool.truth %flag : tensor<i1>
    scf.condition(%more) %before : !buffer
  } do {
  ^bb0(%buffer: !buffer):
    %writes = spool.truth %flag : tensor<i1>
    %next = scf.if %writes -> !buffer {
      %written = "tf.XlaDynamicUpdateSlice"(%buffer, %part, %at) : (!buffer, !part, !at) -> !buffer
      scf.yield %written : !buffer
    } else {
      scf.yield %buffer : !buffer
    }
    scf.yield %next : !buffer
  }
  return %0 : !buffer
}

// -----

!buffer = tensor<8xf32>
!part = tensor<1xf32>
!at = tensor<1xi32>

// A write that follows a read waits for the next step, and the last one for the end of the loop.
// CHECK-LABEL: func @main
// CHECK: %[[END:.*]]:3 = scf.while
// CHECK: ^bb0(%[[BUFFER:.*]]: tensor<8xf32>, %[[PART:.*]]: tensor<1xf32>, %[[AT:.*]]: tensor<1xi32>):
// CHECK-NEXT: %[[NOW:.*]] = "tf.XlaDynamicUpdateSlice"(%[[BUFFER]], %[[PART]], %[[AT]])
// CHECK-NEXT: %[[READ:.*]] = "tf.GatherV2"(%[[NOW]],
// CHECK-NEXT: scf.yield %[[NOW]], %[[READ]], %arg2
// CHECK: "tf.XlaDynamicUpdateSlice"(%[[END]]#0, %[[END]]#1, %[[END]]#2)
func.func @main(%start: !buffer, %part: !part, %at: !at, %flag: tensor<i1>, %axis: tensor<i32>) -> !buffer {
  %0 = scf.while (%before = %start) : (!buffer) -> !buffer {
    %more = spool.truth %flag : tensor<i1>
    scf.condition(%more) %before : !buffer
  } do {
  ^bb0(%buffer: !buffer):
    %read = "tf.GatherV2"(%buffer, %at, %axis) : (!buffer, !at, tensor<i32>) -> !part
    %next = "tf.XlaDynamicUpdateSlice"(%buffer, %read, %at) : (!buffer, !part, !at) -> !buffer
    scf.yield %next : !buffer
  }
  return %0 : !buffer
}
