// RUN: tensorspool-opt %s -spool-fold-zero-tapes -spool-remove-dead-code | FileCheck %s

!tape = tensor<!tf_type.variant>
!rows = tensor<?x8xf32>

// What comes off a tape of zeros is made on the spot. A tape that anything else was pushed to is still popped.
// CHECK: %[[ZEROS:.*]] = "tf.Fill"
// CHECK: %{{.*}}, %[[POPPED:.*]] = spool.list.pop
// CHECK: return %[[ZEROS]], %[[POPPED]]
func.func @main(%tape: !tape, %x: !rows) -> (!rows, !rows) {
  %shape = "tf.Shape"(%x) : (!rows) -> tensor<2xi32>
  %zeros = "tf.ZerosLike"(%tape) : (!tape) -> !tape
  %first:2 = spool.list.pop %zeros, %shape : (!tape, tensor<2xi32>) -> (!tape, !rows)
  %mixed = spool.list.push %zeros, %x : (!tape, !rows) -> !tape
  %second:2 = spool.list.pop %mixed, %shape : (!tape, tensor<2xi32>) -> (!tape, !rows)
  return %first#1, %second#1 : !rows, !rows
}
