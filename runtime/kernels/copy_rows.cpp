#include "runtime/kernels/copy_rows.h"

#include <cstring>

#include "base/parallel.h"

namespace blocq {
namespace {

constexpr std::size_t kMoveBytes = 16;

/// Rows of a few channels are too short to be worth a call of memcpy.
void copy_short_row(const std::byte* from, std::byte* to, std::size_t bytes) {
  for (std::size_t i = 0; i + kMoveBytes < bytes; i += kMoveBytes) std::memcpy(to + i, from + i, kMoveBytes);
  std::memcpy(to + bytes - kMoveBytes, from + bytes - kMoveBytes, kMoveBytes);
}

class CopyRows final : public Step {
 public:
  explicit CopyRows(const RowCopy& copy) : copy_(copy) {}

  std::string kernel() const override { return "blocq:copy"; }

  void run(const StepArguments& arguments) const override {
    constexpr std::size_t kBytesWorthAThread = 1 << 15;
    const auto* input = static_cast<const std::byte*>(arguments.inputs[0]);
    auto* output = static_cast<std::byte*>(arguments.outputs[0]);
    parallel_for(copy_.rows, static_cast<std::int64_t>(kBytesWorthAThread / copy_.row_bytes),
                 [&](std::int64_t begin, std::int64_t end) {
                   const auto [rows, bytes, input_stride, output_stride] = copy_;
                   const std::byte* from = input + begin * input_stride;
                   std::byte* to = output + begin * output_stride;
                   for (std::int64_t row = begin; row < end;
                        ++row, from += input_stride, to += output_stride) {
                     if (bytes >= kMoveBytes && bytes <= 8 * kMoveBytes) {
                       copy_short_row(from, to, bytes);
                     } else {
                       std::memcpy(to, from, bytes);
                     }
                   }
                 });
  }

 private:
  RowCopy copy_;
};

}  // namespace

std::unique_ptr<Step> make_copy_rows_step(const RowCopy& copy) { return std::make_unique<CopyRows>(copy); }

}  // namespace blocq
