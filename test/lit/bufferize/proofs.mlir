// RUN: tensorspool-opt %s -split-input-file -verify-diagnostics -spool-bufferize-collections | FileCheck %s

// The loop's condition bounds the index, which proves the capacity. Nothing is left to check.
// CHECK: spool.checks = []
// CHECK: func @main(%arg0: tensor<i32>) -> (tensor<2xi64>, tensor<40xi32>)
!list = tensor<!tf_type.variant>
!int = tensor<i32>
!shape = tensor<0xi32>
func.func @main(%item: !int) -> tensor<?xi32> {
  %shape = "tf.Const"() {value = dense<> : !shape} : () -> !shape
  %zero = "tf.Const"() {value = dense<0> : !int} : () -> !int
  %one = "tf.Const"() {value = dense<1> : !int} : () -> !int
  %limit = "tf.Const"() {value = dense<40> : !int} : () -> !int
  %empty = "tf.TensorListReserve"(%shape, %zero) {element_dtype = i32} : (!shape, !int) -> !list
  %end:2 = "tf.WhileRegion"(%empty, %zero) ({
  ^bb0(%list: !list, %i: !int):
    %more = "tf.Less"(%i, %limit) : (!int, !int) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%list: !list, %i: !int):
    %longer = "tf.TensorListSetItem"(%list, %i, %item) {resize_if_index_out_of_bounds = true} : (!list, !int, !int) -> !list
    %next = "tf.AddV2"(%i, %one) : (!int, !int) -> !int
    "tf.Yield"(%longer, %next) : (!list, !int) -> ()
  }) : (!list, !int) -> (!list, !int)
  %stacked = "tf.TensorListStack"(%end#0, %shape) : (!list, !shape) -> tensor<?xi32>
  return %stacked : tensor<?xi32>
}

// -----

func.func @main(%values: tensor<4xi32>) -> tensor<?xi32> {
  // expected-error @+1 {{the shape of its result depends on the values of a tensor}}
  %sums = "tf.SegmentSum"(%values, %values) : (tensor<4xi32>, tensor<4xi32>) -> tensor<?xi32>
  return %sums : tensor<?xi32>
}
