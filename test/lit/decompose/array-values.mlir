// A program gives the same values before and after its arrays become buffers.
// RUN: tensorspool-opt %s -split-input-file -spool-evaluate | FileCheck %s
// RUN: tensorspool-opt %s -split-input-file -tf-tensor-array-ops-decomposition -o %t
// RUN: not grep tf.TensorArray %t
// RUN: tensorspool-opt %t -split-input-file -spool-evaluate | FileCheck %s
// RUN: tensorspool-opt %s -split-input-file -spool-bufferize-collections -spool-evaluate | FileCheck %s

// The element shape comes from the scatter. Slot 1 stays unset.
// CHECK: dense<{{\[\[}}3.000000e+00, 4.000000e+00], [0.000000e+00, 0.000000e+00], [1.000000e+00, 2.000000e+00]]>
// CHECK: dense<[3.000000e+00, 4.000000e+00, 0.000000e+00, 0.000000e+00, 1.000000e+00, 2.000000e+00]>
!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
!row = tensor<2xf32>
func.func @main() -> (tensor<3x2xf32>, tensor<*xf32>) {
  %size = "tf.Const"() {value = dense<3> : !int} : () -> !int
  %to = "tf.Const"() {value = dense<[2, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %all = "tf.Const"() {value = dense<[0, 1, 2]> : tensor<3xi32>} : () -> tensor<3xi32>
  %rows = "tf.Const"() {value = dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %array, %start = "tf.TensorArrayV3"(%size) {dtype = f32, clear_after_read = false, identical_element_shapes = true} : (!int) -> (!handle, !flow)
  %flow = "tf.TensorArrayScatterV3"(%array, %to, %rows, %start) : (!handle, tensor<2xi32>, tensor<2x2xf32>, !flow) -> !flow
  %stacked = "tf.TensorArrayGatherV3"(%array, %all, %flow) : (!handle, tensor<3xi32>, !flow) -> tensor<3x2xf32>
  %joined:2 = "tf.TensorArrayConcatV3"(%array, %flow) : (!handle, !flow) -> (tensor<*xf32>, tensor<*xi64>)
  return %stacked, %joined#0 : tensor<3x2xf32>, tensor<*xf32>
}

// -----

// A gradient that a loop's region first asks for keeps its sum from step to step, and after the loop.
// CHECK: dense<[3.000000e+00, 6.000000e+00]>
!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
!row = tensor<2xf32>
func.func @main() -> !row {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %three = "tf.Const"() {value = dense<3> : !int} : () -> !int
  %row = "tf.Const"() {value = dense<[1.0, 2.0]> : !row} : () -> !row
  %array, %start = "tf.TensorArrayV3"(%three) {dtype = f32, element_shape = #tf_type.shape<2>} : (!int) -> (!handle, !flow)
  %end:2 = "tf.WhileRegion"(%zero, %start) ({
  ^bb0(%i: !int, %flow: !flow):
    %more = "tf.Less"(%i, %three) : (!int, !int) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: !int, %flow: !flow):
    %sum:2 = "tf.TensorArrayGradV3"(%array, %flow) {source = "loss"} : (!handle, !flow) -> (!handle, !flow)
    %added = "tf.TensorArrayWriteV3"(%sum#0, %one, %row, %sum#1) : (!handle, !int, !row, !flow) -> !flow
    %next = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
    "tf.Yield"(%next, %added) : (!int, !flow) -> ()
  }) {is_stateless = false} : (!int, !flow) -> (!int, !flow)
  %sum:2 = "tf.TensorArrayGradV3"(%array, %end#1) {source = "loss"} : (!handle, !flow) -> (!handle, !flow)
  %total = "tf.TensorArrayReadV3"(%sum#0, %one, %sum#1) : (!handle, !int, !flow) -> !row
  return %total : !row
}

// -----

// One callee writes to a forward array and adds to a gradient array, through a Case.
// CHECK: dense<[1.000000e+00, 2.000000e+00]>
// CHECK: dense<[2.000000e+00, 4.000000e+00]>
!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
!row = tensor<2xf32>
func.func @main() -> (!row, !row) {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %array, %start = "tf.TensorArrayV3"(%one) {dtype = f32} : (!int) -> (!handle, !flow)
  %same = "tf.StatefulPartitionedCall"(%array) {f = @store} : (!handle) -> !handle
  %sum:2 = "tf.TensorArrayGradV3"(%same, %start) {source = "loss"} : (!handle, !flow) -> (!handle, !flow)
  %once = "tf.Case"(%one, %sum#0) {branches = [@skip, @store], is_stateless = false} : (!int, !handle) -> !handle
  %twice = "tf.StatefulPartitionedCall"(%once) {f = @store} : (!handle) -> !handle
  %stored = "tf.TensorArrayReadV3"(%array, %zero, %start) : (!handle, !int, !flow) -> tensor<*xf32>
  %added = "tf.TensorArrayReadV3"(%twice, %zero, %start) : (!handle, !int, !flow) -> !row
  %narrow = tensor.cast %stored : tensor<*xf32> to !row
  return %narrow, %added : !row, !row
}
func.func private @skip(%array: !handle) -> !handle {
  return %array : !handle
}
func.func private @store(%array: !handle) -> !handle {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %flow = "tf.Const"() {value = dense<0.0> : !flow} : () -> !flow
  %row = "tf.Const"() {value = dense<[1.0, 2.0]> : !row} : () -> !row
  %done = "tf.TensorArrayWriteV3"(%array, %zero, %row, %flow) : (!handle, !int, !row, !flow) -> !flow
  return %array : !handle
}

// -----

// The element shape comes from the split.
// CHECK: dense<[3, 4]>
!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
!row = tensor<2xf32>
func.func @main() -> tensor<*xi32> {
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %size = "tf.Const"() {value = dense<3> : !int} : () -> !int
  %lengths = "tf.Const"() {value = dense<2> : tensor<3xi64>} : () -> tensor<3xi64>
  %values = "tf.Const"() {value = dense<[1, 2, 3, 4, 5, 6]> : tensor<6xi32>} : () -> tensor<6xi32>
  %array, %start = "tf.TensorArrayV3"(%size) {dtype = i32} : (!int) -> (!handle, !flow)
  %flow = "tf.TensorArraySplitV3"(%array, %values, %lengths, %start) : (!handle, tensor<6xi32>, tensor<3xi64>, !flow) -> !flow
  %piece = "tf.TensorArrayReadV3"(%array, %one, %flow) : (!handle, !int, !flow) -> tensor<*xi32>
  "tf.TensorArrayCloseV3"(%array) : (!handle) -> ()
  return %piece : tensor<*xi32>
}
