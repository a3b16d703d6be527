// A list with no capacity takes the numbers down from 5. The first result is the status, the length, and the
// room that was missing.
// RUN: tensorspool-opt %s -spool-evaluate | FileCheck %s --check-prefix=PLAIN
// RUN: tensorspool-opt %s -spool-bufferize-collections=capacity=6 | FileCheck %s --check-prefix=REWRITTEN --implicit-check-not=variant
// RUN: tensorspool-opt %s -spool-bufferize-collections=capacity=6 -spool-evaluate | FileCheck %s --check-prefix=FITS
// RUN: tensorspool-opt %s -spool-bufferize-collections=capacity=4 -spool-evaluate | FileCheck %s --check-prefix=OVERFLOWS

// PLAIN: dense<[5, 4, 3, 2, 1]>
// REWRITTEN: spool.checks = ["TensorListPushBack: needs room for {}"]
// REWRITTEN: func @main() -> (tensor<3xi64>, tensor<6xi32>)
// FITS: dense<[0, 5, 0]>
// FITS: dense<[5, 4, 3, 2, 1, 0]>
// The first check failed with the number 5: -((1 << 32) + 2^31 + 5).
// OVERFLOWS: dense<[-6442450949, 5, 5]>
!list = tensor<!tf_type.variant>
!int = tensor<i32>
!shape = tensor<0xi32>
func.func @main() -> tensor<?xi32> {
  %shape = "tf.Const"() {value = dense<> : !shape} : () -> !shape
  %none = "tf.Const"() {value = dense<-1> : !int} : () -> !int
  %five = "tf.Const"() {value = dense<5> : !int} : () -> !int
  %empty = "tf.EmptyTensorList"(%shape, %none) {element_dtype = i32} : (!shape, !int) -> !list
  %end:2 = "tf.WhileRegion"(%empty, %five) ({
  ^bb0(%list: !list, %n: !int):
    "tf.Yield"(%n) : (!int) -> ()
  }, {
  ^bb0(%list: !list, %n: !int):
    %longer = "tf.TensorListPushBack"(%list, %n) : (!list, !int) -> !list
    %less = "tf.AddV2"(%n, %none) : (!int, !int) -> !int
    "tf.Yield"(%longer, %less) : (!list, !int) -> ()
  }) : (!list, !int) -> (!list, !int)
  %stacked = "tf.TensorListStack"(%end#0, %shape) : (!list, !shape) -> tensor<?xi32>
  return %stacked : tensor<?xi32>
}
