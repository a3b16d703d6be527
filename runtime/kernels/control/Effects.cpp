// Ops that check or print.
#include "Families.h"
#include "Summary.h"
#include "common/Dispatch.h"
#include "common/Inputs.h"
#include "tensorspool/runtime/Printing.h"

#include <cmath>
#include <cstdio>

namespace tensorspool::runtime {
namespace {

constexpr TypeSet kPrintable = kReals | kHalves | kBool | typeSet(DType::String);

void assertion(KernelCall& call) {
  const Tensor& condition = call.input(0);
  requireType(condition, DType::Bool, "The condition");
  require(condition.rank() == 0, "In[0] should be a scalar: ", condition.shape());
  if (*condition.data<bool>())
    return;
  std::string message = "assertion failed:";
  for (int index = 1; index < call.inputCount(); ++index) {
    const Tensor& data = call.input(index);
    bool isPrintable = contains(kPrintable, data.dtype());
    message += " [" + (isPrintable ? summarizeFront(data, call.attribute<int64_t>("summarize")) : "?") + "]";
  }
  fail(Code::InvalidArgument, message);
}

void stringFormat(KernelCall& call) {
  std::string_view rest = call.attribute<std::string>("template");
  const auto& placeholder = call.attribute<std::string>("placeholder");
  std::string text;
  for (int index = 0; index <= call.inputCount(); ++index) {
    size_t at = rest.find(placeholder);
    require((at == std::string_view::npos) == (index == call.inputCount()),
            "num placeholders in template and num inputs must match");
    text += rest.substr(0, at);
    if (index < call.inputCount()) {
      text += summarizeEnds(call.input(index), call.attribute<int64_t>("summarize"));
      rest.remove_prefix(at + placeholder.size());
    }
  }
  call.setOutput(0, Tensor::ofObject(DType::String, make<String>(std::move(text))));
}

bool acceptsStringFormat(const Attributes& attributes) {
  const auto* types = attributes.find<Attribute::List>("T");
  return !types || std::ranges::all_of(*types, [](const Attribute& type) {
    const auto* dtype = std::get_if<DType>(&type.value);
    return dtype && contains(kPrintable, *dtype);
  });
}

void print(KernelCall& call) {
  if (hostPrints)
    return call.runOnHost();
  requireRank(call.input(0), 0, "The text");
  std::string line = std::string(textAt(call.input(0))) + call.attribute<std::string>("end");
  FILE* stream = call.attribute<std::string>("output_stream") == "stdout" ? stdout : stderr;
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fflush(stream);
}

/// Logs and files are TensorFlow's to write.
bool acceptsPrint(const Attributes& attributes) {
  std::string stream = attributes.getOr<std::string>("output_stream", "stderr");
  return stream == "stdout" || stream == "stderr";
}

struct NonFinite {
  explicit NonFinite(const Tensor& tensor) {
    dispatch<kFloats | kHalves>(tensor.dtype(), [&]<class T>() {
      using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
      for (T element : tensor.elements<T>()) {
        auto value = static_cast<Wide>(element);
        hasNegative |= value == -INFINITY;
        hasPositive |= value == INFINITY;
        hasNan |= std::isnan(value);
      }
    });
  }
  bool hasNegative = false, hasPositive = false, hasNan = false;
};

template <bool TellsSigns>
void checkNumerics(KernelCall& call) {
  NonFinite found(call.input(0));
  std::vector<std::string> kinds;
  if (TellsSigns && found.hasNegative)
    kinds.emplace_back("-Inf");
  if (found.hasPositive || (!TellsSigns && found.hasNegative))
    kinds.emplace_back(TellsSigns ? "+Inf" : "Inf");
  if (found.hasNan)
    kinds.emplace_back("NaN");
  if (!kinds.empty())
    fail(Code::InvalidArgument, call.attribute<std::string>("message"), " : Tensor had ",
         kinds.size() == 3   ? kinds[0] + ", " + kinds[1] + ", and " + kinds[2]
         : kinds.size() == 2 ? kinds[0] + " and " + kinds[1]
                             : kinds[0],
         " values");
  call.setOutput(0, call.take(0));
}

} // namespace

KernelTable effectKernels() {
  static constexpr Kernel kTable[] = {
      {"Assert", assertion},
      {"StringFormat", stringFormat, acceptsStringFormat},
      {"PrintV2", print, acceptsPrint},
      {"CheckNumerics", checkNumerics<false>},
      {"CheckNumericsV2", checkNumerics<true>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
