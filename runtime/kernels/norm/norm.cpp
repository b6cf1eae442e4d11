#include "runtime/kernels/norm/norm.h"

#include <algorithm>

#include "base/parallel.h"
#include "ops/fused/norm.h"
#include "runtime/kernels/epilogue/program.h"

namespace blocq {
namespace {

/// Rows go through all stages a few at a time, in the first-level cache.
constexpr std::int64_t kBlockElements = 4096;
constexpr std::int64_t kElementsWorthAThread = 1 << 13;

/// An input as a matrix of the result's shape, with no data yet.
struct InputMatrix {
  DType type;
  MatrixView view;
};

class NormStep final : public Step {
 public:
  NormStep(const StepRequest& request, std::vector<InputMatrix> inputs)
      : op_(std::dynamic_pointer_cast<const FusedNorm>(request.op)),
        inputs_(std::move(inputs)),
        before_(op_->params().before.epilogue),
        after_(op_->params().epilogue),
        columns_(request.outputs[0].shape.back()),
        rows_(element_count(request.outputs[0].shape) / columns_),
        block_rows_(std::max<std::int64_t>(kBlockElements / columns_ / 2 * 2, 1)),
        parts_(static_cast<int>(std::clamp<std::int64_t>(
            std::min(rows_, rows_ * columns_ / kElementsWorthAThread), 1, request.threads))) {}

  std::string kernel() const override {
    return op_->params().kind == NormParams::Kind::Layer ? "blocq:layer_norm" : "blocq:rms_norm";
  }
  std::size_t thread_scratch_bytes() const override { return block_rows_ * columns_ * sizeof(float); }

  void run(const StepArguments& arguments) const override {
    parallel_parts(parts_, [&](int part) {
      const Range rows = share_of(rows_, part, parts_);
      for (std::int64_t row = rows.begin; row < rows.end; row += block_rows_)
        run_block(arguments, row, std::min(block_rows_, rows.end - row),
                  arguments.scratch_of_part<float>(part));
    });
  }

 private:
  void run_block(const StepArguments& arguments, std::int64_t first_row, std::int64_t rows,
                 float* reals) const {
    const auto input = [&](std::size_t index) {
      MatrixView view = inputs_[index].view;
      view.data = arguments.inputs[index];
      return view.from(first_row, 0, inputs_[index].type);
    };
    const auto into = [&](void* data, std::size_t first_operand, std::size_t end_operand) {
      BlockOutput output{data, columns_};
      for (std::size_t i = first_operand; i < end_operand; ++i) output.operands[i - first_operand] = input(i);
      return output;
    };
    const NormParams& params = op_->params();
    const std::size_t first_after = op_->first_epilogue_operand();
    const auto* values = static_cast<const float*>(input(0).data);
    if (params.before.input || !params.before.epilogue.empty()) {
      before_.run(input(0), params.before.input, rows, columns_, into(reals, 1, first_after));
      values = reals;
    }
    for (std::int64_t row = 0; row < rows; ++row)
      op_->normalize(values + row * columns_, reals + row * columns_, columns_);
    void* result = static_cast<std::byte*>(arguments.outputs[0]) +
                   first_row * columns_ * element_size(params.epilogue.result_type());
    after_.run({reals, columns_}, std::nullopt, rows, columns_, into(result, first_after, inputs_.size()));
  }

  std::shared_ptr<const FusedNorm> op_;
  std::vector<InputMatrix> inputs_;
  EpilogueProgram before_;
  EpilogueProgram after_;
  std::int64_t columns_;
  std::int64_t rows_;
  std::int64_t block_rows_;
  int parts_;
};

}  // namespace

std::unique_ptr<Step> make_norm_step(const StepRequest& request) {
  const Shape& result = request.outputs[0].shape;
  if (request.inputs[0].shape != result) return nullptr;
  std::vector<InputMatrix> inputs;
  for (const Operand& input : request.inputs) {
    const std::int64_t count = element_count(input.shape);
    const bool whole = count == element_count(result);
    if (!whole && count != 1 && count != input.shape.back()) return nullptr;
    inputs.push_back({input.type, {nullptr, whole ? result.back() : 0, whole || count > 1 ? 1 : 0}});
  }
  return std::make_unique<NormStep>(request, std::move(inputs));
}

}  // namespace blocq
