// RUN: tensorspool-opt %s -spool-fix-broadcast-gradients -spool-remove-dead-code | FileCheck %s

!dims = tensor<2xi32>

// The axis of size 1 is summed over. The unknown one is too only if it turns out to be 1.
// CHECK: "tf.Equal"
// CHECK: scf.if
// CHECK-NEXT: %[[AXES:.*]] = "tf.Const"() {{.*}}dense<1> : tensor<1xi32>
// CHECK-NEXT: "tf.Sum"(%arg0, %[[AXES]])
// CHECK: else
// CHECK-NEXT: "tf.BroadcastGradientArgs"
func.func @main(%gradient: tensor<?x3xf32>, %mine: !dims, %other: !dims) -> tensor<?x1xf32> {
  %axes:2 = "tf.BroadcastGradientArgs"(%mine, %other) : (!dims, !dims) -> (tensor<?xi32>, tensor<?xi32>)
  %0 = "tf.Sum"(%gradient, %axes#0) : (tensor<?x3xf32>, tensor<?xi32>) -> tensor<*xf32>
  %1 = "tf.Reshape"(%0, %mine) : (tensor<*xf32>, !dims) -> tensor<?x1xf32>
  return %1 : tensor<?x1xf32>
}
