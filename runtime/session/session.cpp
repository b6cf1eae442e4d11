#include "blocq/session.h"

#include <array>
#include <new>

#include "base/file.h"
#include "base/parallel.h"
#include "runtime/compiled/compiled_file.h"
#include "runtime/session/explain.h"
#include "runtime/session/feeds.h"
#include "runtime/session/model.h"
#include "runtime/session/output_buffers.h"
#include "runtime/session/overrides.h"

namespace blocq {
namespace {

// A compiled file does not record which initializers were inputs too.
void check_names_for_compiled_file(const Model& model, const Feeds& feeds) {
  if (feeds.size() <= model.inputs.size()) return;
  try {
    for (const auto& [name, tensor] : feeds) index_of(model.inputs, name, "input");
  } catch (const Error& error) {
    fail(error.what(), ". A compiled file holds initializers as constants: to feed one, load the ONNX file");
  }
}

std::vector<Tensor> run_to_tensors(const Model& loaded, const Feeds& feeds, const OutputBuffers& buffers,
                                   std::vector<StepProfile>* profile) {
  if (loaded.from_compiled_file) check_names_for_compiled_file(loaded, feeds);
  const std::shared_ptr<const Model> chosen = model_for(loaded, feeds);
  const Model& model = *chosen;
  const GivenBuffers given(model, buffers);
  std::vector<Tensor> outputs(model.portable.outputs.size());
  const auto allocate = [&](std::size_t index, DType type, const Shape& shape) {
    outputs[index] = given.find_or_make(index, type, shape);
    return outputs[index].data();
  };
  model.run(ordered_feeds(model.inputs, feeds), allocate, profile);
  return outputs;
}

}  // namespace

const std::vector<ValueInfo>& Session::inputs() const { return model_->inputs; }
const std::vector<ValueInfo>& Session::outputs() const { return model_->portable.declared_outputs; }
const Options& Session::options() const { return model_->options; }
const Metadata& Session::metadata() const { return model_->portable.metadata; }

const std::vector<ValueInfo>& Session::overridable_initializers() const {
  static const std::vector<ValueInfo> none;
  return model_->overrides ? model_->overrides->inputs() : none;
}

std::vector<Tensor> Session::run(const Feeds& feeds, const std::vector<std::string>& output_names) const {
  return run(feeds, output_names, {});
}

std::vector<Tensor> Session::run(const Feeds& feeds, const std::vector<std::string>& output_names,
                                 const OutputBuffers& buffers) const {
  std::vector<std::size_t> wanted;
  wanted.reserve(output_names.size());
  for (const std::string& name : output_names) wanted.push_back(index_of(outputs(), name, "output"));
  std::vector<Tensor> all = run_to_tensors(*model_, feeds, buffers, nullptr);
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
  run_to_tensors(*model_, feeds, {}, &steps);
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
