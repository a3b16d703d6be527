// RUN: tensorspool-opt %s -spool-hollow-tapes -split-input-file | FileCheck %s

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

// -----

!tape = tensor<!tf_type.variant<tensor<1024xf32>>>
!item = tensor<1024xf32>
!int = tensor<i32>

// A tape of large items that nothing reads only grows. One that is read keeps its push, and so does one whose push
// can fail, because it has a limit or declares another shape.
// CHECK: ^bb0(%[[COUNTED:[a-z0-9]+]]: {{[^,]*}}, %[[READ:[a-z0-9]+]]: {{[^,]*}}, %[[LIMITED:[a-z0-9]+]]: {{[^,]*}}, %[[MISFIT:[a-z0-9]+]]:
// CHECK-NEXT: %[[LENGTH:.*]] = spool.list.length %[[COUNTED]]
// CHECK-NEXT: %[[ONE:.*]] = "tf.Const"() {{.*}}dense<1>
// CHECK-NEXT: %[[LONGER:.*]] = "tf.AddV2"(%[[LENGTH]], %[[ONE]])
// CHECK-NEXT: %[[GROWN:.*]] = spool.list.resize %[[COUNTED]], %[[LONGER]]
// CHECK-NEXT: spool.list.push %[[READ]],
// CHECK-NEXT: spool.list.push %[[LIMITED]],
// CHECK-NEXT: spool.list.push %[[MISFIT]],
// CHECK-NEXT: scf.yield %[[GROWN]],
func.func @main(%x: !item, %n: !int) -> (!int, !item) {
  %shape = "tf.Const"() {value = dense<1024> : tensor<1xi32>} : () -> tensor<1xi32>
  %other = "tf.Const"() {value = dense<3> : tensor<1xi32>} : () -> tensor<1xi32>
  %none = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %a = spool.list.empty %shape, %none : (tensor<1xi32>, !int) -> !tape
  %b = spool.list.empty %shape, %none : (tensor<1xi32>, !int) -> !tape
  %c = spool.list.empty %shape, %n : (tensor<1xi32>, !int) -> !tape
  %d = spool.list.empty %other, %none : (tensor<1xi32>, !int) -> !tape
  %end:4 = scf.while (%counted = %a, %read = %b, %limited = %c, %misfit = %d)
      : (!tape, !tape, !tape, !tape) -> (!tape, !tape, !tape, !tape) {
    %0 = spool.truth %n : !int
    scf.condition(%0) %counted, %read, %limited, %misfit : !tape, !tape, !tape, !tape
  } do {
  ^bb0(%counted: !tape, %read: !tape, %limited: !tape, %misfit: !tape):
    %0 = spool.list.push %counted, %x : (!tape, !item) -> !tape
    %1 = spool.list.push %read, %x : (!tape, !item) -> !tape
    %2 = spool.list.push %limited, %x : (!tape, !item) -> !tape
    %3 = spool.list.push %misfit, %x : (!tape, !item) -> !tape
    scf.yield %0, %1, %2, %3 : !tape, !tape, !tape, !tape
  }
  %length = spool.list.length %end#0 : (!tape) -> !int
  %last:2 = spool.list.pop %end#1, %shape : (!tape, tensor<1xi32>) -> (!tape, !item)
  return %length, %last#1 : !int, !item
}
