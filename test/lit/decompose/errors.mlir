// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -tf-tensor-array-ops-decomposition -tf-tensor-list-ops-decomposition

!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
func.func @main() {
  %size = "tf.Const"() {value = dense<2> : !int} : () -> !int
  // expected-error @+1 {{dynamic tensor array size is unsupported}}
  %array:2 = "tf.TensorArrayV3"(%size) {dtype = f32, element_shape = #tf_type.shape<2>, dynamic_size = true} : (!int) -> (!handle, !flow)
  return
}

// -----

!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
func.func @main(%wide: tensor<3xf32>) {
  %size = "tf.Const"() {value = dense<2> : !int} : () -> !int
  %array:2 = "tf.TensorArrayV3"(%size) {dtype = f32, element_shape = #tf_type.shape<2>} : (!int) -> (!handle, !flow)
  // expected-error @+1 {{has a value of type 'tensor<3xf32>' where the buffer calls for 'tensor<2xf32>'}}
  %flow = "tf.TensorArrayWriteV3"(%array#0, %size, %wide, %array#1) : (!handle, !int, tensor<3xf32>, !flow) -> !flow
  return
}

// -----

!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
func.func @main(%values: tensor<4xf32>) {
  %size = "tf.Const"() {value = dense<2> : !int} : () -> !int
  %array:2 = "tf.TensorArrayV3"(%size) {dtype = f32, element_shape = #tf_type.shape<2>} : (!int) -> (!handle, !flow)
  %lengths = "tf.Const"() {value = dense<[1, 3]> : tensor<2xi64>} : () -> tensor<2xi64>
  // expected-error @+1 {{different split lengths are not supported}}
  %flow = "tf.TensorArraySplitV3"(%array#0, %values, %lengths, %array#1) : (!handle, tensor<4xf32>, tensor<2xi64>, !flow) -> !flow
  return
}

// -----

!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
func.func @main() {
  %size = "tf.Const"() {value = dense<2> : !int} : () -> !int
  %a:2 = "tf.TensorArrayV3"(%size) {dtype = f32, element_shape = #tf_type.shape<2>} : (!int) -> (!handle, !flow)
  %b:2 = "tf.TensorArrayV3"(%size) {dtype = f32, element_shape = #tf_type.shape<2>} : (!int) -> (!handle, !flow)
  // expected-error @+1 {{result #0 is not the tensor array that the loop was given}}
  %end:2 = "tf.While"(%a#0, %b#0) {cond = @more, body = @swap} : (!handle, !handle) -> (!handle, !handle)
  return
}
func.func private @more(%a: !handle, %b: !handle) -> tensor<i1> {
  %more = "tf.Coin"() : () -> tensor<i1>
  return %more : tensor<i1>
}
func.func private @swap(%a: !handle, %b: !handle) -> (!handle, !handle) {
  return %b, %a : !handle, !handle
}

// -----

!handle = tensor<!tf_type.resource>
!flow = tensor<f32>
!int = tensor<i32>
func.func @main() {
  %size = "tf.Const"() {value = dense<2> : !int} : () -> !int
  %array:2 = "tf.TensorArrayV3"(%size) {dtype = f32, element_shape = #tf_type.shape<2>} : (!int) -> (!handle, !flow)
  // expected-error @+1 {{passes a tensor array to @elsewhere, which has no body}}
  "tf.PartitionedCall"(%array#0) {f = @elsewhere} : (!handle) -> ()
  return
}
func.func private @elsewhere(!handle)

// -----

!list = tensor<!tf_type.variant<tensor<i32>>>
!int = tensor<i32>
!shape = tensor<0xi32>
func.func @main(%flag: tensor<i1>, %two: tensor<2xi32>, %five: tensor<5xi32>, %shape: !shape) {
  %short = "tf.TensorListFromTensor"(%two, %shape) : (tensor<2xi32>, !shape) -> !list
  %long = "tf.TensorListFromTensor"(%five, %shape) : (tensor<5xi32>, !shape) -> !list
  // expected-error @+1 {{has branches that disagree on the capacity}}
  %either = "tf.IfRegion"(%flag) ({
    "tf.Yield"(%short) : (!list) -> ()
  }, {
    "tf.Yield"(%long) : (!list) -> ()
  }) : (tensor<i1>) -> !list
  return
}

// -----

!list = tensor<!tf_type.variant<tensor<i32>>>
!int = tensor<i32>
!shape = tensor<0xi32>
func.func @main(%at: !int, %two: tensor<2xi32>, %shape: !shape) {
  %list = "tf.TensorListFromTensor"(%two, %shape) : (tensor<2xi32>, !shape) -> !list
  // expected-error @+1 {{may grow the tensor list}}
  %longer = "tf.TensorListSetItem"(%list, %at, %at) {resize_if_index_out_of_bounds = true} : (!list, !int, !int) -> !list
  return
}

// -----

!list = tensor<!tf_type.variant<tensor<i32>>>
!int = tensor<i32>
!shape = tensor<0xi32>
func.func @main(%list: !list) {
  // expected-error @+1 {{found tf.TensorListLength on unknown TensorList}}
  %length = "tf.TensorListLength"(%list) : (!list) -> !int
  return
}
