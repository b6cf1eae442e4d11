#include "runtime/kernels/copy_rows.h"

#include <cstring>

#include "base/parallel.h"

namespace blocq {
namespace {

class CopyRows final : public Step {
 public:
  CopyRows(std::int64_t rows, std::size_t row_bytes, std::size_t output_stride)
      : rows_(rows), row_bytes_(row_bytes), output_stride_(output_stride) {}

  std::string kernel() const override { return "blocq:copy"; }

  void run(const StepArguments& arguments) const override {
    constexpr std::size_t kBytesWorthAThread = 1 << 15;
    const auto* input = static_cast<const std::byte*>(arguments.inputs[0]);
    auto* output = static_cast<std::byte*>(arguments.outputs[0]);
    parallel_for(rows_, static_cast<std::int64_t>(kBytesWorthAThread / row_bytes_),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t row = begin; row < end; ++row)
                     std::memcpy(output + row * output_stride_, input + row * row_bytes_, row_bytes_);
                 });
  }

 private:
  std::int64_t rows_;
  std::size_t row_bytes_;
  std::size_t output_stride_;
};

}  // namespace

std::unique_ptr<Step> make_copy_rows_step(std::int64_t rows, std::size_t row_bytes,
                                          std::size_t output_stride) {
  return std::make_unique<CopyRows>(rows, row_bytes, output_stride);
}

}  // namespace blocq
