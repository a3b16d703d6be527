#include "tensorspool/runtime/Serialize.h"

#include <gtest/gtest.h>

namespace tensorspool::runtime {
namespace {

ProgramImage sampleImage() {
  Site site{.origin = {"MatMul", "dense/MatMul", "body"}, .resultTypes = {DType::Float32}, .onHost = true};
  site.attributes.set("transpose_a", {true});
  site.attributes.set("shapes", {Attribute::List{{Shape{2, -1}}, {Shape::unranked()}}});
  const int64_t values[] = {4, 5, 6};
  return {.arguments = {{DType::Int32, {-1, 3}}},
          .results = {{DType::Bool}},
          .sites = {site},
          .constants = {Tensor::ofIntegers(DType::Int64, {3}, values), Tensor(),
                        Tensor::ofObject(DType::String, make<String>("text"))},
          .slotCount = 7,
          .scratchBytes = 64};
}

TEST(Serialize, KeepsEveryPartOfAnImage) {
  ProgramImage image = deserialize(serialize(sampleImage()));
  EXPECT_EQ(image.arguments.at(0).shape, (Shape{-1, 3}));
  EXPECT_FALSE(image.results.at(0).shape.hasRank());
  const Site& site = image.sites.at(0);
  EXPECT_EQ(site.origin.node, "dense/MatMul");
  EXPECT_TRUE(site.onHost && site.attributes.get<bool>("transpose_a"));
  EXPECT_EQ(site.attributes.list<Shape>("shapes"), (std::vector{Shape{2, -1}, Shape::unranked()}));
  EXPECT_EQ(image.constants.at(0).integers(), (std::vector<int64_t>{4, 5, 6}));
  EXPECT_FALSE(image.constants.at(1).hasValue());
  EXPECT_EQ(image.constants.at(2).object<String>()->text, "text");
  EXPECT_EQ(image.slotCount, 7);
  EXPECT_EQ(image.scratchBytes, 64);
}

TEST(Serialize, RefusesBytesThatAreCutAnywhere) {
  std::string bytes = serialize(sampleImage());
  for (size_t length = 0; length < bytes.size(); ++length)
    EXPECT_THROW(deserialize(bytes.substr(0, length)), Error) << length;
}

} // namespace
} // namespace tensorspool::runtime
