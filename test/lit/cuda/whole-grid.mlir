// RUN: tensorspool-opt %s -spool-offload | FileCheck %s

// A step reads other rows, so the blocks meet at a counter, which releases their stores and acquires the others'.
// CHECK: .entry kernel_0
// CHECK: bar.sync
// CHECK: fence.acq_rel.gpu
// CHECK: {{(atom|red).*add.u32}}
// CHECK: ld.acquire.gpu
// CHECK: bar.sync
// CHECK: cuda.launch
!x = tensor<300x300xf32>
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
  %order = "tf.Const"() {value = dense<[1, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %0 = "tf.Transpose"(%x, %order) : (!x, tensor<2xi32>) -> !x
  %y = "tf.Mul"(%0, %x) : (!x, !x) -> !x
  %next = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
  return %next, %steps, %y : !int, !int, !x
}
