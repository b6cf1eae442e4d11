#include "import/graph/name_table.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace blocq {
namespace {

TEST(NameTable, KeepsEachNamesFirstNumberAsItGrows) {
  // Enough that some names share all 32 bits of their hash.
  constexpr int kCount = 200'000;
  std::vector<std::string> names(kCount);
  for (int i = 1; i < kCount; ++i) names[i] = std::to_string(i);

  NameTable table;
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(table.find(names[i]), nullptr);
    ASSERT_EQ(table.find_or_add(names[i], i), i);
  }
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(table.find_or_add(names[i], -1), i);
    ASSERT_EQ(*table.find(names[i]), i);
  }
  EXPECT_EQ(table.size(), names.size());
}

}  // namespace
}  // namespace blocq
