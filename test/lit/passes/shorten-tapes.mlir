// RUN: tensorspool-opt %s -spool-shorten-tapes -spool-remove-dead-code | FileCheck %s

!tape = tensor<!tf_type.variant>
!int = tensor<i32>
!row = tensor<64xf32>

// Of the tapes of y and of c - y, only the first stays. The backward loop subtracts again.
// CHECK-COUNT-1: spool.list.push
// CHECK-NOT: spool.list.push
// CHECK: %{{.*}}, %[[Y:.*]] = spool.list.pop
// CHECK-NEXT: %[[REST:.*]] = "tf.Sub"(%arg1, %[[Y]])
// CHECK-NEXT: "tf.Mul"(%[[Y]], %[[REST]])
func.func @main(%start: !row, %c: !row, %n: !int) -> !row {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %any = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %first = spool.list.empty %any, %any {element_dtype = f32} : (!int, !int) -> !tape
  %second = spool.list.empty %any, %any {element_dtype = f32} : (!int, !int) -> !tape
  %forward:4 = scf.while (%i = %zero, %x = %start, %a = %first, %b = %second) : (!int, !row, !tape, !tape) -> (!int, !row, !tape, !tape) {
    %0 = "tf.Less"(%i, %n) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %x, %a, %b : !int, !row, !tape, !tape
  } do {
  ^bb0(%i: !int, %x: !row, %a: !tape, %b: !tape):
    %y = "tf.Tanh"(%x) : (!row) -> !row
    %rest = "tf.Sub"(%c, %y) : (!row, !row) -> !row
    %0 = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
    %1 = spool.list.push %a, %y : (!tape, !row) -> !tape
    %2 = spool.list.push %b, %rest : (!tape, !row) -> !tape
    scf.yield %0, %rest, %1, %2 : !int, !row, !tape, !tape
  }
  %backward:4 = scf.while (%i = %zero, %g = %start, %a = %forward#2, %b = %forward#3) : (!int, !row, !tape, !tape) -> (!int, !row, !tape, !tape) {
    %0 = "tf.Less"(%i, %forward#0) : (!int, !int) -> tensor<i1>
    %1 = spool.truth %0 : tensor<i1>
    scf.condition(%1) %i, %g, %a, %b : !int, !row, !tape, !tape
  } do {
  ^bb0(%i: !int, %g: !row, %a: !tape, %b: !tape):
    %rest:2 = spool.list.pop %b, %any : (!tape, !int) -> (!tape, !row)
    %y:2 = spool.list.pop %a, %any : (!tape, !int) -> (!tape, !row)
    %0 = "tf.Mul"(%y#1, %rest#1) : (!row, !row) -> !row
    %1 = "tf.Mul"(%g, %0) : (!row, !row) -> !row
    %2 = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
    scf.yield %2, %1, %y#0, %rest#0 : !int, !row, !tape, !tape
  }
  return %backward#1 : !row
}
