#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <string>

#include "base/file.h"
#include "blocq/tensor_file.h"
#include "import/operators.h"
#include "ir/registry.h"

namespace blocq {
namespace {

constexpr std::string_view kPage = "../docs/operators.md";
/// The generated part of the page runs from this line to the end.
constexpr std::string_view kMarker = "<!-- Generated from the registry. -->\n";

struct Row {
  std::string kernels;
  std::string expanded;
};

std::string operator_tables() {
  std::map<std::string, std::map<std::string, Row>> domains;
  const auto add = [&](std::string_view domain, std::string_view type, std::string Row::* column) {
    std::string& cell = domains[std::string(domain)][domain.empty() ? str(type[0]) : "all"].*column;
    cell += str(cell.empty() ? "" : ", ", type);
  };
  for (const OpDefinition* definition : all_ops()) {
    if (definition->domain != kBlocqDomain) add(definition->domain, definition->type, &Row::kernels);
  }
  for (const OperatorName& name : expanded_operators()) add(name.domain, name.type, &Row::expanded);

  std::string text;
  for (const auto& [domain, rows] : domains) {
    text += str("\n### ", domain.empty() ? "ai.onnx" : domain,
                "\n\n| | With a kernel | Expanded |\n|---|---|---|\n");
    for (const auto& [label, row] : rows)
      text += str("| ", label, " | ", row.kernels, " | ", row.expanded, " |\n");
  }
  return text;
}

TEST(OperatorTable, IsCurrent) {
  const SharedBytes file = read_file(kPage);
  const std::string page(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  const std::size_t marker = page.find(kMarker);
  ASSERT_NE(marker, std::string::npos);
  const std::string current = page.substr(0, marker + kMarker.size()) + operator_tables();
  if (std::getenv("BLOCQ_UPDATE_DOCS") != nullptr) {
    write_file(kPage, current);
  } else {
    EXPECT_EQ(page, current) << "Run this test with BLOCQ_UPDATE_DOCS=1 to rewrite the table.";
  }
}

}  // namespace
}  // namespace blocq
