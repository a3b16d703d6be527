#include "tensorspool/runtime/List.h"

#include <gtest/gtest.h>

namespace tensorspool::runtime {
namespace {

Tensor vectorOf(const std::vector<int64_t>& values) {
  return Tensor::ofIntegers(DType::Int32, {std::ssize(values)}, values);
}

TEST(List, GrowsWithLogarithmicallyManyAllocations) {
  List list(DType::Int32, {1});
  Tensor item = vectorOf({7});
  int64_t before = counters().allocations;
  for (int count = 0; count < 1'000'000; ++count)
    list.push(item);
  EXPECT_LT(counters().allocations - before, 4 * 20);
  EXPECT_EQ(list.get(999'999).integer(), 7);
}

TEST(List, UnevenElementMakesItGeneral) {
  List list(DType::Int32, Shape::unranked(), 3);
  list.set(0, vectorOf({1, 2}));
  EXPECT_TRUE(list.isDense());
  list.set(2, vectorOf({3}));
  EXPECT_FALSE(list.isDense());
  EXPECT_EQ(list.get(0).integers(), (std::vector<int64_t>{1, 2}));
  EXPECT_FALSE(list.isSet(1));
}

TEST(List, WriteSparesTheTensorItWasMadeFrom) {
  Tensor rows = vectorOf({1, 2, 3});
  Ref<List> list = List::ofRows(rows, {});
  EXPECT_EQ(list->denseRows().data(), rows.data());
  list->set(1, vectorOf({9}).view({}));
  EXPECT_EQ(rows.integers(), (std::vector<int64_t>{1, 2, 3}));
  EXPECT_EQ(list->denseRows().integers(), (std::vector<int64_t>{1, 9, 3}));
}

TEST(List, CutSlotsComeBackUnset) {
  Ref<List> list = List::ofRows(vectorOf({1, 2, 3}), {});
  list->resize(1);
  list->resize(3);
  EXPECT_EQ(list->denseRows().integers(), (std::vector<int64_t>{1, 0, 0}));
}

TEST(List, IsCopiedOnlyWhenShared) {
  Tensor handle = handleOf(List::ofRows(vectorOf({1, 2}), {}));
  const List* original = &listIn(handle);
  EXPECT_NE(takeList(handle).get(), original);
  EXPECT_EQ(takeList(std::move(handle)).get(), original);
}

} // namespace
} // namespace tensorspool::runtime
