// A program gives the same values before and after its lists become buffers.
// RUN: tensorspool-opt %s -split-input-file -spool-evaluate | FileCheck %s
// RUN: tensorspool-opt %s -split-input-file -tf-tensor-list-ops-decomposition -o %t
// RUN: not grep -E 'TensorList|variant' %t
// RUN: tensorspool-opt %t -split-input-file -spool-evaluate | FileCheck %s

// A loop pushes three of at most eight elements, and a branch pops one. The older list stays as it was.
// CHECK: dense<[0, 1]> : tensor<2xi32>
// CHECK: dense<3> : tensor<i32>
!list = tensor<!tf_type.variant<tensor<i32>>>
!int = tensor<i32>
!shape = tensor<0xi32>
func.func @main() -> (tensor<?xi32>, !int) {
  %shape = "tf.Const"() {value = dense<> : !shape} : () -> !shape
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %room = "tf.Const"() {value = dense<8> : !int} : () -> !int
  %yes = "tf.Const"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>
  %empty = "tf.EmptyTensorList"(%shape, %room) {element_dtype = i32} : (!shape, !int) -> !list
  %filled:2 = "tf.While"(%empty, %zero) {cond = @more, body = @push, is_stateless = false} : (!list, !int) -> (!list, !int)
  %shorter = "tf.IfRegion"(%yes) ({
    %popped:2 = "tf.TensorListPopBack"(%filled#0, %shape) : (!list, !shape) -> (!list, !int)
    "tf.Yield"(%popped#0) : (!list) -> ()
  }, {
    "tf.Yield"(%filled#0) : (!list) -> ()
  }) {is_stateless = true} : (tensor<i1>) -> !list
  %stacked = "tf.TensorListStack"(%shorter, %shape) : (!list, !shape) -> tensor<?xi32>
  %length = "tf.TensorListLength"(%filled#0) : (!list) -> !int
  return %stacked, %length : tensor<?xi32>, !int
}
func.func private @more(%list: !list, %i: !int) -> tensor<i1> {
  %three = "tf.Const"() {value = dense<3> : !int} : () -> !int
  %more = "tf.Less"(%i, %three) : (!int, !int) -> tensor<i1>
  return %more : tensor<i1>
}
func.func private @push(%list: !list, %i: !int) -> (!list, !int) {
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %longer = "tf.TensorListPushBack"(%list, %i) : (!list, !int) -> !list
  %next = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
  return %longer, %next : !list, !int
}

// -----

// One callee serves lists of two lengths. A stacked list is a plain tensor to the call that it goes into.
// CHECK: dense<[7, 2]> : tensor<2xi32>
// CHECK: dense<[14, 0, 2]> : tensor<3xi32>
!list = tensor<!tf_type.variant<tensor<i32>>>
!int = tensor<i32>
!shape = tensor<0xi32>
func.func @main() -> (tensor<2xi32>, tensor<3xi32>) {
  %shape = "tf.Const"() {value = dense<> : !shape} : () -> !shape
  %three = "tf.Const"() {value = dense<3> : !int} : () -> !int
  %pair = "tf.Const"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %to = "tf.Const"() {value = dense<[2, 0]> : tensor<2xi32>} : () -> tensor<2xi32>
  %order = "tf.Const"() {value = dense<[0, 1, 2]> : tensor<3xi32>} : () -> tensor<3xi32>
  %short = "tf.TensorListFromTensor"(%pair, %shape) : (tensor<2xi32>, !shape) -> !list
  %blank = "tf.TensorListReserve"(%shape, %three) {element_dtype = i32} : (!shape, !int) -> !list
  %long = "tf.TensorListScatterIntoExistingList"(%blank, %pair, %to) : (!list, tensor<2xi32>, tensor<2xi32>) -> !list
  %a = "tf.PartitionedCall"(%short) {f = @mark} : (!list) -> !list
  %b = "tf.PartitionedCall"(%long) {f = @mark} : (!list) -> !list
  %twice = "tf.AddN"(%b, %b) : (!list, !list) -> !list
  %stacked = "tf.TensorListStack"(%a, %shape) : (!list, !shape) -> tensor<2xi32>
  %same = "tf.PartitionedCall"(%stacked) {f = @pass} : (tensor<2xi32>) -> tensor<2xi32>
  %picked = "tf.TensorListGather"(%twice, %order, %shape) : (!list, tensor<3xi32>, !shape) -> tensor<3xi32>
  return %same, %picked : tensor<2xi32>, tensor<3xi32>
}
func.func private @mark(%list: !list) -> !list {
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %seven = "tf.Const"() {value = dense<7> : !int} : () -> !int
  %marked = "tf.TensorListSetItem"(%list, %zero, %seven) : (!list, !int, !int) -> !list
  return %marked : !list
}
func.func private @pass(%pair: tensor<2xi32>) -> tensor<2xi32> {
  return %pair : tensor<2xi32>
}
