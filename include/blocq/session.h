#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "blocq/cancel.h"
#include "blocq/explanation.h"
#include "blocq/metadata.h"
#include "blocq/options.h"
#include "blocq/tensor.h"

namespace blocq {

using Feeds = std::map<std::string, Tensor>;
using InputShapes = std::map<std::string, Shape>;
/// By the name of an output: a tensor of its type and shape, into whose memory it is written.
using OutputBuffers = std::map<std::string, Tensor>;
/// Returns memory for output `index`, which the caller owns. It is asked once per output of a call.
using OutputAllocator = std::function<void*(std::size_t index, DType type, const Shape& shape)>;

/// From the name of an output to that of the input which it becomes in the next call.
using StatePairs = std::map<std::string, std::string>;

struct Model;
class State;

/// A loaded model. It is immutable, so calls may overlap; copies share it.
class BLOCQ_API Session {
 public:
  /// Loads an ONNX or compiled model. Sessions of the same compiled model share its weights.
  explicit Session(const std::filesystem::path& path, const Options& options = {});
  /// The same from memory, which is not needed afterwards.
  static Session from_bytes(std::span<const std::byte> bytes, const Options& options = {});

  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  const Options& options() const;
  const Metadata& metadata() const;
  /// Inputs that have a default in the ONNX file, and are not among inputs(). run() and profile() may feed
  /// them, but the first call that feeds a certain set of them loads the model again. A compiled file has
  /// none.
  const std::vector<ValueInfo>& overridable_initializers() const;

  /// Returns the named outputs, or all of them in the order of outputs().
  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& output_names = {}) const;
  /// The same, but outputs that have a buffer are written there. A buffer may overlap inputs, but no other
  /// buffer. A call that fails leaves their contents undefined.
  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& output_names,
                          const OutputBuffers& buffers) const;
  /// Takes inputs in the order of inputs(), and writes into memory that the caller owns. An output may
  /// overlap inputs, but no other output.
  void run_into(std::span<const Tensor> inputs, const OutputAllocator& allocate) const;
  /// Keeps these outputs between calls. By default they are each `present...` that has an input
  /// `past_key_values...` or `past...`. The state keeps the model alive.
  State new_state(const StatePairs& pairs = {}) const;

  /// Runs once and times each step.
  std::vector<StepProfile> profile(const Feeds& feeds) const;

  /// Says where each node runs and why. Shapes may be left out.
  Explanation explain(const InputShapes& shapes = {}) const;

  /// The model in the compiled format, which is right on any CPU.
  std::vector<std::byte> serialize() const;
  /// Writes serialize() to a file, whole or not at all.
  void save(const std::filesystem::path& path) const;

  /// For the library's own use.
  const Model& model() const { return *model_; }

 private:
  friend class Survey;
  explicit Session(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  std::shared_ptr<const Model> model_;
};

}  // namespace blocq

// A state takes the types above, and new_state() is of no use without it.
#include "blocq/state.h"
