// RUN: tensorspool-opt %s -spool-offload | FileCheck %s

// Each of 32 threads keeps one number of a row in a register, and they add them by shuffles.
// CHECK: .entry kernel_0
// CHECK-NOT: {{\.local|\.shared}}
// CHECK-COUNT-5: shfl.sync.bfly.b32
// CHECK-NOT: {{\.local|\.shared|shfl.sync.bfly}}
// CHECK: cuda.launch
!x = tensor<1000x32xf32>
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
  %0 = "tf.Sum"(%x, %one) {keep_dims = true} : (!x, !int) -> tensor<1000x1xf32>
  %y = "tf.RealDiv"(%x, %0) : (!x, tensor<1000x1xf32>) -> !x
  %next = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
  return %next, %steps, %y : !int, !int, !x
}
