#include "tensorspool/TensorFlow/CApi.h"
#include "tensorspool/runtime/Error.h"

#include <gtest/gtest.h>

namespace tensorspool::interop {
namespace {

TEST(CApi, AMissingCppSymbolFailsOnlyWhenItIsNeeded) {
  bindCppSymbols([](const char*) -> void* { return nullptr; });
  EXPECT_THROW(EagerTensor_Handle(nullptr), runtime::Error);
  EXPECT_EQ(exemptFromColocation, nullptr);
}

TEST(CApi, ALibraryWithoutTheCApiIsRefused) { EXPECT_THROW(loadCApi("libm.so.6"), runtime::Error); }

} // namespace
} // namespace tensorspool::interop
