// RUN: tensorspool-opt %s -spool-offload | FileCheck %s

// No number meets another, so each of the 15,000 is a tile with a thread of its own.
// CHECK: .entry kernel_0
// CHECK-NOT: {{\.local|\.shared|bar\.|shfl}}
// CHECK: %[[TILES:.*]] = "tf.Const"(){{.*}}dense<15000>
// CHECK: cuda.launch %[[TILES]],
!x = tensor<30x500xf32>
!int = tensor<i32>
func.func @main(%start: !x, %steps: !int) -> !x {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %end:3 = "tf.While"(%zero, %steps, %start) {cond = @goes_on, body = @step, is_stateless = true}
      : (!int, !int, !x) -> (!int, !int, !x)
  return %end#2 : !x
}

func.func private @goes_on(%i: !int, %steps: !int, %x: !x) -> tensor<i1> {
  %0 = "tf.Less"(%i, %steps) : (!int, !int) -> tensor<i1>
  return %0 : tensor<i1>
}

func.func private @step(%i: !int, %steps: !int, %x: !x) -> (!int, !int, !x) {
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %0 = "tf.Mul"(%x, %x) : (!x, !x) -> !x
  %y = "tf.AddV2"(%0, %x) : (!x, !x) -> !x
  %next = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
  return %next, %steps, %y : !int, !int, !x
}
