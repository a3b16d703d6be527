// RUN: tensorspool-opt %s -spool-hollow-tapes | FileCheck %s

!array = tensor<!tf_type.variant<tensor<f32>>>
!tape = tensor<!tf_type.variant>
!int = tensor<i32>

// One tape's arrays are asked only for their length. The other's are read, and stay whole.
// CHECK: ^bb0(%[[ARRAY:[a-z0-9]+]]: {{[^,]*}}, %[[MEASURED:[a-z0-9]+]]: {{[^,]*}}, %[[READ:[a-z0-9]+]]:
// CHECK-NEXT: %[[HOLLOW:.*]] = "tf.ZerosLike"(%[[ARRAY]]) {{.*}}spool.hollow
// CHECK-NEXT: spool.list.push %[[ARRAY]],
// CHECK-NEXT: spool.list.push %[[MEASURED]], %[[HOLLOW]]
// CHECK-NEXT: spool.list.push %[[READ]], %[[ARRAY]]
func.func @main(%start: !array, %empty: !tape, %x: tensor<f32>, %n: !int) -> (!int, tensor<f32>) {
  %end:3 = scf.while (%a = %start, %measured = %empty, %read = %empty) : (!array, !tape, !tape) -> (!array, !tape, !tape) {
    %0 = spool.list.length %a : (!array) -> !int
    %1 = "tf.Less"(%0, %n) : (!int, !int) -> tensor<i1>
    %2 = spool.truth %1 : tensor<i1>
    scf.condition(%2) %a, %measured, %read : !array, !tape, !tape
  } do {
  ^bb0(%a: !array, %measured: !tape, %read: !tape):
    %0 = spool.list.push %a, %x : (!array, tensor<f32>) -> !array
    %1 = spool.list.push %measured, %a : (!tape, !array) -> !tape
    %2 = spool.list.push %read, %a : (!tape, !array) -> !tape
    scf.yield %0, %1, %2 : !array, !tape, !tape
  }
  %first:2 = spool.list.pop %end#1, %n : (!tape, !int) -> (!tape, !array)
  %length = spool.list.length %first#1 : (!array) -> !int
  %second:2 = spool.list.pop %end#2, %n : (!tape, !int) -> (!tape, !array)
  %item = spool.list.get %second#1, %n, %n : (!array, !int, !int) -> tensor<f32>
  return %length, %item : !int, tensor<f32>
}
