// RUN: tensorspool-opt %s -tf-tensor-list-ops-decomposition | FileCheck %s

// A public callee keeps its signature, and so does what it calls. A private one is rewritten in place for its
// first caller, and cloned for a list of another capacity.
// CHECK-LABEL: func @main
// CHECK: f = @outer_tensorlist_decomposed}
// CHECK: f = @measure}
// CHECK: f = @measure_tensorlist_decomposed_0}
// CHECK: func @outer(%{{.*}}: tensor<!tf_type.variant
// CHECK-NEXT: f = @inner}
// CHECK: func private @inner(%{{.*}}: tensor<!tf_type.variant
// CHECK: func private @measure(%{{.*}}: tensor<2xi32>, %{{.*}}: tensor<1xi32>)
// CHECK: func private @outer_tensorlist_decomposed(%{{.*}}: tensor<2xi32>, %{{.*}}: tensor<1xi32>)
// CHECK-NEXT: f = @inner_tensorlist_decomposed}
// CHECK: func private @measure_tensorlist_decomposed_0(%{{.*}}: tensor<5xi32>, %{{.*}}: tensor<1xi32>)
!list = tensor<!tf_type.variant<tensor<i32>>>
!int = tensor<i32>
!shape = tensor<0xi32>
func.func @main(%two: tensor<2xi32>, %five: tensor<5xi32>, %shape: !shape) {
  %short = "tf.TensorListFromTensor"(%two, %shape) : (tensor<2xi32>, !shape) -> !list
  %long = "tf.TensorListFromTensor"(%five, %shape) : (tensor<5xi32>, !shape) -> !list
  "tf.PartitionedCall"(%short) {f = @outer} : (!list) -> ()
  %a = "tf.PartitionedCall"(%short) {f = @measure} : (!list) -> !int
  %b = "tf.PartitionedCall"(%long) {f = @measure} : (!list) -> !int
  return
}
func.func @outer(%list: !list) {
  "tf.PartitionedCall"(%list) {f = @inner} : (!list) -> ()
  return
}
func.func private @inner(%list: !list) {
  return
}
func.func private @measure(%list: !list) -> !int {
  %length = "tf.TensorListLength"(%list) : (!list) -> !int
  return %length : !int
}
