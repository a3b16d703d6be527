// RUN: tensorspool-opt %s -spool-offload | FileCheck %s

// A thread keeps its row in registers, and `.rn` keeps the driver from fusing the product with the sum.
// CHECK: .version 7.0
// CHECK-NEXT: .target sm_70
// CHECK: .entry kernel_0
// CHECK-NOT: {{\.local|\.shared|bar\.|fma}}
// CHECK: ld.global.nc.v4.b32
// CHECK-NOT: {{\.local|\.shared|bar\.|fma}}
// CHECK: mul.rn.ftz.f32
// CHECK: add.{{(rn.)?}}ftz.f32
// CHECK: st.global.v4.b32

// An argument is copied to the GPU unless it is there, and comes back only if the kernel gives up.
// CHECK: func.func @main(%[[START:.*]]: tensor<*xf32>, %{{.*}}: tensor<*xi32>) -> tensor<*xf32>
// CHECK-NOT: cuda.to_host
// CHECK: cuda.to_device %[[START]]
// CHECK-NOT: cuda.to_host
// CHECK: cuda.launch
// CHECK-NOT: cuda.to_host
// CHECK: } else {
// CHECK: cuda.to_host %[[START]]
// CHECK: scf.while
!x = tensor<1000x4xf32>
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
  %axis = "tf.Const"() {value = dense<1> : tensor<1xi32>} : () -> tensor<1xi32>
  %back = "tf.ReverseV2"(%x, %axis) : (!x, tensor<1xi32>) -> !x
  %0 = "tf.Mul"(%x, %back) : (!x, !x) -> !x
  %y = "tf.AddV2"(%0, %x) : (!x, !x) -> !x
  %next = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
  return %next, %steps, %y : !int, !int, !x
}
