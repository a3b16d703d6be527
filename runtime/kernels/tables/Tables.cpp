// The ops on a loaded model's tables. Loading gives them these names, so that the ops of a traced function,
// whose tables are TensorFlow's, have no kernel here and stay with TensorFlow.
#include "Families.h"
#include "common/Inputs.h"
#include "strings/Numbers.h"
#include "tensorspool/runtime/LookupTable.h"

namespace tensorspool::runtime {
namespace {

LookupTable& tableOf(const KernelCall& call) {
  auto* table = objectAs<LookupTable>(firstObjectIn(call.input(0)));
  require(table != nullptr, "The resource is not a lookup table");
  return *table;
}

void askModel(KernelCall& call) { call.runOnHost(); }
void find(KernelCall& call) { call.setOutput(0, tableOf(call).find(call.input(1), call.input(2))); }
void size(KernelCall& call) { call.setOutput(0, integerScalar(DType::Int64, tableOf(call).size())); }
void insert(KernelCall& call) { tableOf(call).insert(call.input(1), call.input(2)); }
void remove(KernelCall& call) { tableOf(call).remove(call.input(1)); }
void fill(KernelCall& call) { tableOf(call).fill(call.input(1), call.input(2)); }

void exportEntries(KernelCall& call) {
  const LookupTable& table = tableOf(call);
  if (!table.isInitialised())
    fail(Code::FailedPrecondition, "HashTable is not initialized.");
  requireType(call.setOutput(0, table.keys()), call.outputType(0), "The table's keys");
  requireType(call.setOutput(1, table.values()), call.outputType(1), "The table's values");
}

constexpr int64_t kLineNumber = -1, kWholeLine = -2;

/// TensorFlow drops one carriage return at the end of a line.
std::vector<std::string> linesOf(std::string_view text, int64_t most) {
  std::vector<std::string> lines;
  while (!text.empty() && std::ssize(lines) != most) {
    size_t end = std::min(text.find('\n'), text.size());
    if (lines.emplace_back(text.substr(0, end)).ends_with('\r'))
      lines.back().pop_back();
    if (end == text.size() && lines.back().empty())
      lines.pop_back();
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::optional<std::string_view> fieldOf(std::string_view line, int64_t column, char delimiter) {
  if (column == kWholeLine)
    return line;
  for (; column > 0; --column) {
    size_t end = line.find(delimiter);
    if (end == std::string_view::npos)
      return std::nullopt;
    line.remove_prefix(end + 1);
  }
  return line.substr(0, line.find(delimiter));
}

Tensor readColumn(const KernelCall& call, const std::vector<std::string>& lines, int64_t column,
                  DType dtype) {
  std::string_view file = textAt(call.input(1));
  const auto& delimiter = call.attribute<std::string>("delimiter");
  int64_t offset = call.attribute<int64_t>("offset");
  require(delimiter.size() == 1, "delimiter should be only 1 char");
  require(column >= kWholeLine && (column != kLineNumber || dtype == DType::Int64), "The column ", column,
          " of ", file, " cannot be read as ", dtype);
  Tensor values(dtype, {std::ssize(lines)});
  for (int64_t row = 0; row < std::ssize(lines); ++row) {
    require(!lines[row].empty(), "Invalid content in ", file, ": line ", row + 1, " is empty");
    if (column == kLineNumber) {
      values.data<int64_t>()[row] = row + offset;
      continue;
    }
    std::optional<std::string_view> field = fieldOf(lines[row], column, delimiter[0]);
    require(field.has_value(), "Invalid number of columns in ", file, " line ", row + 1);
    if (dtype == DType::String)
      values.setObject(row, make<String>(std::string(*field)));
    else
      require(parseNumber(*field, values, row), "Field ", *field, " in line ", row + 1, " of ", file,
              " is not a valid ", dtype);
    if (dtype == DType::Int32) // As in TensorFlow, no other dtype's fields are offset.
      values.data<int32_t>()[row] += static_cast<int32_t>(offset);
  }
  return values;
}

/// Takes the table, the file's name and its content.
void fillFromText(KernelCall& call) {
  LookupTable& table = tableOf(call);
  require(!table.kind().isMutable, "Only a static table is filled from a file");
  if (table.isInitialised())
    return;
  int64_t expected = call.attribute<int64_t>("vocab_size");
  std::vector<std::string> lines = linesOf(textAt(call.input(2)), expected);
  require(expected < 0 || expected == std::ssize(lines), "Invalid vocab_size in ", textAt(call.input(1)),
          ": expected ", expected, " but got ", lines.size());
  require(!lines.empty(), "The vocabulary ", textAt(call.input(1)), " is empty");
  table.fill(readColumn(call, lines, call.attribute<int64_t>("key_index"), table.kind().keys),
             readColumn(call, lines, call.attribute<int64_t>("value_index"), table.kind().values));
}

} // namespace

KernelTable tableKernels() {
  static constexpr Kernel kTable[] = {
      {"_ModelTable", askModel}, {"_ModelAsset", askModel},        {"_TableFind", find},
      {"_TableSize", size},      {"_TableExport", exportEntries},  {"_TableInsert", insert},
      {"_TableRemove", remove},  {"_TableFromText", fillFromText}, {"_TableFill", fill},
  };
  return kTable;
}

} // namespace tensorspool::runtime
