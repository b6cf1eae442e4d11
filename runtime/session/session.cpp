#include "blocq/session.h"

#include <array>
#include <new>

#include "base/file.h"
#include "base/parallel.h"
#include "runtime/compiled/compiled_file.h"
#include "runtime/session/explain.h"
#include "runtime/session/feeds.h"
#include "runtime/session/model.h"

namespace blocq {
namespace {

std::vector<Tensor> run_to_tensors(const Model& model, const Feeds& feeds,
                                   std::vector<StepProfile>* profile) {
  std::vector<Tensor> outputs(model.portable.outputs.size());
  const auto allocate = [&](std::size_t index, DType type, const Shape& shape) {
    outputs[index] = model.new_output(type, shape);
    return outputs[index].data();
  };
  model.run(ordered_feeds(model.inputs, feeds), allocate, profile);
  return outputs;
}

}  // namespace

const std::vector<ValueInfo>& Session::inputs() const { return model_->inputs; }
const std::vector<ValueInfo>& Session::outputs() const { return model_->portable.declared_outputs; }
const Options& Session::options() const { return model_->options; }

std::vector<Tensor> Session::run(const Feeds& feeds, const std::vector<std::string>& output_names) const {
  std::vector<std::size_t> wanted;
  wanted.reserve(output_names.size());
  for (const std::string& name : output_names) wanted.push_back(index_of(outputs(), name, "output"));
  std::vector<Tensor> all = run_to_tensors(*model_, feeds, nullptr);
  if (wanted.empty()) return all;
  std::vector<Tensor> chosen;
  chosen.reserve(wanted.size());
  for (const std::size_t index : wanted) chosen.push_back(all[index]);
  return chosen;
}

void Session::run_into(std::span<const Tensor> inputs, const OutputAllocator& allocate) const {
  model_->run(inputs, allocate, nullptr);
}

std::vector<StepProfile> Session::profile(const Feeds& feeds) const {
  std::vector<StepProfile> steps;
  run_to_tensors(*model_, feeds, &steps);
  return steps;
}

Explanation Session::explain(const InputShapes& shapes) const { return blocq::explain(*model_, shapes); }

std::vector<std::byte> Session::serialize() const {
  const ThreadScope scope(model_->threads);
  return write_compiled(model_->portable_with_weights());
}

void Session::save(const std::filesystem::path& path) const {
  const std::vector<std::byte> bytes = serialize();
  write_file_atomically(path, std::array{std::span<const std::byte>(bytes)});
}

}  // namespace blocq
