// RUN: tensorspool-opt %s -spool-join-broadcast-gradients -spool-remove-dead-code | FileCheck %s

!dims = tensor<2xi32>
!matrix = tensor<?x?xf32>

// A reshape to the other operand's shape is no gradient.
// CHECK: %[[JOINED:.*]] = spool.xla.sum_to_shape %arg0, %arg1
// CHECK-NEXT: %[[OTHER:.*]] = "tf.Reshape"
// CHECK-NEXT: return %[[JOINED]], %[[OTHER]]
func.func @main(%gradient: !matrix, %mine: !dims, %other: !dims) -> (!matrix, !matrix) {
  %axes:2 = "tf.BroadcastGradientArgs"(%mine, %other) : (!dims, !dims) -> (tensor<?xi32>, tensor<?xi32>)
  %0 = "tf.Sum"(%gradient, %axes#0) : (!matrix, tensor<?xi32>) -> tensor<*xf32>
  %1 = "tf.Reshape"(%0, %mine) : (tensor<*xf32>, !dims) -> !matrix
  %2 = "tf.Reshape"(%0, %other) : (tensor<*xf32>, !dims) -> !matrix
  return %1, %2 : !matrix, !matrix
}
