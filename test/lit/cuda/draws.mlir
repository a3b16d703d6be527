// RUN: tensorspool-opt %s -spool-offload | FileCheck %s

// The steps cannot be counted, so the loop reserves plenty of samples and returns those that it has not used.
// CHECK: .entry kernel_0
// CHECK: %[[PLENTY:.*]] = "tf.Const"(){{.*}}dense<22267021131490622>
// CHECK: %[[HELD:[a-z_0-9]*]] = spool.reserve_draws %[[PLENTY]]
// CHECK: cuda.launch

// Where the kernel fails, the CPU returns them all and draws step by step.
// CHECK: } else {
// CHECK: spool.return_draws %[[HELD]],
// CHECK: "tf.RandomUniform"
// CHECK: cuda.fell_short
// CHECK: spool.return_draws %[[HELD]],
!x = tensor<400xf32>
!float = tensor<f32>
func.func @main(%start: !x, %time: !float) -> !x {
  %end:2 = "tf.While"(%time, %start) {cond = @goes_on, body = @step, is_stateless = false, _stateful}
      : (!float, !x) -> (!float, !x)
  return %end#1 : !x
}

func.func private @goes_on(%time: !float, %x: !x) -> tensor<i1> {
  %end = "tf.Const"() {value = dense<100.0> : !float} : () -> !float
  %0 = "tf.Less"(%time, %end) : (!float, !float) -> tensor<i1>
  return %0 : tensor<i1>
}

func.func private @step(%time: !float, %x: !x) -> (!float, !x) {
  %shape = "tf.Const"() {value = dense<400> : tensor<1xi32>} : () -> tensor<1xi32>
  %noise = "tf.RandomUniform"(%shape) {dtype = f32, seed = 1, seed2 = 2, _stateful} : (tensor<1xi32>) -> !x
  %y = "tf.AddV2"(%x, %noise) : (!x, !x) -> !x
  %later = "tf.AddV2"(%time, %time) : (!float, !float) -> !float
  return %later, %y : !float, !x
}
