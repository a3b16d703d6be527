// A program gives the same values before and after its stack becomes a buffer.
// RUN: tensorspool-opt %s -spool-evaluate | FileCheck %s
// RUN: tensorspool-opt %s -tf-stack-ops-decomposition -o %t
// RUN: not grep tf.Stack %t
// RUN: tensorspool-opt %t -spool-evaluate | FileCheck %s
// RUN: tensorspool-opt %s -spool-bufferize-collections -spool-evaluate | FileCheck %s

// A loop pushes [0, 0], [1, 1] and [2, 2], and a Case drops the last.
// CHECK: dense<1> : tensor<2xi32>
// CHECK: dense<0> : tensor<2xi32>
!stack = tensor<!tf_type.resource>
!int = tensor<i32>
!pair = tensor<2xi32>
func.func @main() -> (!pair, !pair) {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %room = "tf.Const"() {value = dense<4> : !int} : () -> !int
  %stack = "tf.StackV2"(%room) {elem_type = i32} : (!int) -> !stack
  %filled:2 = "tf.While"(%stack, %zero) {cond = @more, body = @push, is_stateless = false} : (!stack, !int) -> (!stack, !int)
  %same = "tf.Case"(%zero, %filled#0) {branches = [@drop, @keep], is_stateless = false} : (!int, !stack) -> !stack
  %top = "tf.StackPopV2"(%same) : (!stack) -> !pair
  %bottom = "tf.StackPopV2"(%stack) : (!stack) -> !pair
  "tf.StackCloseV2"(%stack) : (!stack) -> ()
  return %top, %bottom : !pair, !pair
}
func.func private @more(%stack: !stack, %i: !int) -> tensor<i1> {
  %three = "tf.Const"() {value = dense<3> : !int} : () -> !int
  %more = "tf.Less"(%i, %three) : (!int, !int) -> tensor<i1>
  return %more : tensor<i1>
}
func.func private @push(%stack: !stack, %i: !int) -> (!stack, !int) {
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %pair = "tf.Pack"(%i, %i) : (!int, !int) -> !pair
  %echo = "tf.StackPushV2"(%stack, %pair) : (!stack, !pair) -> !pair
  %next = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
  return %stack, %next : !stack, !int
}
func.func private @drop(%stack: !stack) -> !stack {
  %dropped = "tf.StackPopV2"(%stack) : (!stack) -> !pair
  return %stack : !stack
}
func.func private @keep(%stack: !stack) -> !stack {
  return %stack : !stack
}
