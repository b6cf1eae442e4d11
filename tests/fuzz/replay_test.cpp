#include <gtest/gtest.h>

#include <filesystem>

#include "base/file.h"
#include "targets.h"

namespace blocq {
namespace {

void replay(const std::filesystem::path& folder, void (*target)(std::span<const std::byte>)) {
  int inputs = 0;
  for (const auto& entry : std::filesystem::directory_iterator("inputs" / folder)) {
    SCOPED_TRACE(entry.path());
    EXPECT_NO_THROW(target(read_file(entry).bytes));
    ++inputs;
  }
  EXPECT_GT(inputs, 0);
}

TEST(Replay, Onnx) { replay("onnx", fuzz::onnx); }
TEST(Replay, Compiled) { replay("compiled", fuzz::compiled); }
TEST(Replay, Tensors) { replay("tensors", fuzz::tensors); }
TEST(Replay, Layout) { replay("layout", fuzz::layout); }

}  // namespace
}  // namespace blocq
