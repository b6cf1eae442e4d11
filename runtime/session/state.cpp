#include "blocq/state.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/memory.h"
#include "base/text.h"
#include "ops/attention/cached_call.h"
#include "runtime/session/feeds.h"
#include "runtime/session/output_buffers.h"
#include "runtime/session/pairs.h"

namespace blocq {
namespace {

constexpr std::size_t kLength = CachedAttention::kLengthAxis;

/// What a call left for the next.
struct Kept {
  /// Undefined before the first call.
  Tensor tensor;
  /// Of a cache that is appended to, the rows that each head has room for. Otherwise 0.
  std::int64_t capacity = 0;
  /// Owns that cache's memory, spare rows included.
  std::shared_ptr<std::byte> memory;

  /// Leaves out the room. `dense` has the tensor's type and shape.
  void copy_to(Tensor& dense) const {
    if (tensor.size() == 0) return;
    const std::size_t heads = capacity == 0 ? 1 : tensor.shape()[0] * tensor.shape()[1];
    const std::size_t bytes = tensor.byte_size() / heads;
    const std::size_t stride = capacity == 0 ? bytes : bytes / tensor.shape()[kLength] * capacity;
    for (std::size_t head = 0; head < heads; ++head)
      std::memcpy(dense.data<std::byte>() + head * bytes, tensor.data<std::byte>() + head * stride, bytes);
  }
};

/// One call of a state, which changes nothing that it cannot undo until it is committed.
class Call final : public CacheKeeper {
 public:
  Call(const Model& model, const std::vector<Pair>& pairs, std::vector<Kept>& kept,
       const OutputBuffers& buffers)
      : model_(model),
        pairs_(pairs),
        kept_(kept),
        buffers_(model, buffers),
        next_(pairs.size()),
        outputs_(model.portable.outputs.size()) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  ~Call() override {
    for (const auto& [rows, bytes] : overwritten_) std::ranges::copy(bytes, rows);
  }

  void run(const Feeds& feeds, std::vector<StepProfile>* profile) {
    gather_inputs(feeds);
    model_.run(
        inputs_,
        [&](std::size_t index, DType type, const Shape& shape) {
          return allocate_output(index, type, shape);
        },
        profile, this);
    if (switch_) keep_caches_left_empty();
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      Tensor& output = outputs_[pairs_[i].output];
      output = buffers_.find(pairs_[i].output, next_[i].tensor.type(), next_[i].tensor.shape());
      if (output.defined()) next_[i].copy_to(output);
    }
  }

  /// A kept output is copied, so that the caller cannot change the state.
  Tensor output(std::size_t index) const {
    if (outputs_[index].defined()) return outputs_[index];
    const Kept& kept = next_[std::ranges::find(pairs_, index, &Pair::output) - pairs_.begin()];
    Tensor copy(kept.tensor.type(), kept.tensor.shape());
    kept.copy_to(copy);
    return copy;
  }

  void commit() noexcept {
    overwritten_.clear();
    kept_.swap(next_);
  }

  std::int64_t capacity_of(const void* cache) const override {
    for (const std::vector<Kept>* all : {&std::as_const(kept_), &next_}) {
      for (const Kept& kept : *all) {
        if (kept.memory.get() == cache) return kept.capacity;
      }
    }
    return 0;
  }

  void remember(std::byte* rows, std::size_t bytes) override {
    overwritten_.emplace_back(rows, std::vector(rows, rows + bytes));
  }

  void expect_whole_output() override { next_is_whole_ = true; }

 private:
  void gather_inputs(const Feeds& feeds) {
    inputs_.resize(model_.inputs.size());
    InputShapes shapes;
    for (const auto& [name, tensor] : feeds) {
      inputs_[index_of(model_.inputs, name, "input")] = tensor;
      shapes[name] = tensor.shape();
    }
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      Tensor& input = inputs_[pairs_[i].input];
      if (!input.defined()) input = kept_[i].tensor;
      if (input.defined()) continue;
      const ValueInfo& declared = model_.inputs[pairs_[i].input];
      // A merged decoder does not read its caches at first, whatever sizes the other inputs give them.
      const bool unread = switch_ && pairs_[i].is_cache;
      const std::optional<Shape> shape = starting_shape(model_, pairs_[i], unread ? InputShapes() : shapes);
      if (!shape) fail("input ", quote(declared.name), " declares no shape, so the first call must feed it");
      require_within_memory_limit(element_count(*shape) * element_size(declared.type), model_.memory_limit);
      input = Tensor::zeros(declared.type, *shape);
    }
    if (switch_ && !inputs_[*switch_].defined()) set_switch();
    require_all_fed(model_.inputs, inputs_);
  }

  void set_switch() {
    const auto& declared = model_.inputs[*switch_].shape;
    Tensor& value = inputs_[*switch_] = Tensor(DType::Bool, Shape(declared ? declared->size() : 1, 1));
    *value.data<bool>() = std::ranges::any_of(
        pairs_, [&](const Pair& pair) { return pair.is_cache && inputs_[pair.input].size() > 0; });
  }

  /// A merged decoder computes the encoder's keys and values only for the prompt, and later yields empty
  /// ones.
  void keep_caches_left_empty() {
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      const Tensor& input = inputs_[pairs_[i].input];
      if (!pairs_[i].is_cache || next_[i].tensor.size() > 0 || input.size() == 0) continue;
      next_[i] = input.data() == kept_[i].tensor.data() ? kept_[i] : Kept{input.clone()};
    }
  }

  void* allocate_output(std::size_t index, DType type, const Shape& shape) {
    const bool whole = std::exchange(next_is_whole_, false);
    const auto pair = std::ranges::find(pairs_, index, &Pair::output);
    if (pair == pairs_.end()) return (outputs_[index] = buffers_.find_or_make(index, type, shape)).data();
    const std::size_t slot = pair - pairs_.begin();
    kept_bytes_ += element_count(shape) * element_size(type);
    if (kept_bytes_ > model_.memory_limit) {
      throw OverMemoryLimit(str("with output ", quote(model_.portable.declared_outputs[index].name),
                                " of shape ", shape, ", the state would grow past the memory limit of ",
                                model_.memory_limit, " bytes"));
    }
    const MemoryBudget counted_above(kNoMemoryLimit);
    next_[slot] = pair->appends && !whole ? room_for(slot, type, shape) : Kept{Tensor(type, shape)};
    return next_[slot].tensor.data();
  }

  /// Reuses the cache's memory if it is this call's input and has room. Otherwise allocates spare rows too.
  Kept room_for(std::size_t slot, DType type, const Shape& shape) const {
    constexpr std::int64_t kLeastRoom = 64;
    Kept cache = kept_[slot];
    const std::int64_t length = shape[kLength];
    const bool is_input =
        cache.tensor.size() > 0 && cache.tensor.data() == inputs_[pairs_[slot].input].data();
    if (!is_input || cache.capacity < length) {
      const std::uint64_t row = element_count({shape[0], shape[1], shape[3]}) * element_size(type);
      const std::uint64_t affordable = model_.memory_limit / pairs_.size() / std::max<std::uint64_t>(row, 1);
      const std::uint64_t roomy = length + std::max(length / 2, kLeastRoom);
      cache.capacity = std::max<std::int64_t>(length, std::min(roomy, affordable));
      cache.memory = allocate(cache.capacity * row);
    }
    cache.tensor = Tensor::view(type, shape, cache.memory.get());
    return cache;
  }

  const Model& model_;
  const std::vector<Pair>& pairs_;
  std::vector<Kept>& kept_;
  const GivenBuffers buffers_;
  const std::optional<std::size_t> switch_ = cache_switch(model_);
  bool next_is_whole_ = false;
  std::vector<Kept> next_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::uint64_t kept_bytes_ = 0;
  std::vector<std::pair<std::byte*, std::vector<std::byte>>> overwritten_;
};

}  // namespace

class State::Parts {
 public:
  Parts(std::shared_ptr<const Model> model, std::vector<Pair> pairs)
      : model_(std::move(model)), pairs_(std::move(pairs)), kept_(pairs_.size()) {
    for (const Pair& pair : pairs_)
      names[declared_outputs()[pair.output].name] = model_->inputs[pair.input].name;
  }

  std::vector<Tensor> run(const Feeds& feeds, const std::vector<std::string>& output_names,
                          const OutputBuffers& buffers, std::vector<StepProfile>* profile) {
    std::vector<std::size_t> wanted;
    for (const std::string& name : output_names)
      wanted.push_back(index_of(declared_outputs(), name, "output"));
    for (std::size_t i = 0; output_names.empty() && i < declared_outputs().size(); ++i) {
      if (std::ranges::count(pairs_, i, &Pair::output) == 0) wanted.push_back(i);
    }
    const std::scoped_lock lock(mutex_);
    Call call(*model_, pairs_, kept_, buffers);
    call.run(feeds, profile);
    std::vector<Tensor> outputs;
    for (const std::size_t index : wanted) outputs.push_back(call.output(index));
    call.commit();
    return outputs;
  }

  void reset() {
    const std::scoped_lock lock(mutex_);
    std::ranges::fill(kept_, Kept());
  }

  StatePairs names;

 private:
  const std::vector<ValueInfo>& declared_outputs() const { return model_->portable.declared_outputs; }

  std::shared_ptr<const Model> model_;
  std::vector<Pair> pairs_;
  std::mutex mutex_;
  std::vector<Kept> kept_;
};

State Session::new_state(const StatePairs& pairs) const {
  std::vector<Pair> found = pairs.empty() ? usual_pairs(*model_) : named_pairs(*model_, pairs);
  if (found.empty())
    fail(
        "no output 'present...' of the model has an input 'past_key_values...' or 'past...'; name the pairs "
        "to keep");
  return State(std::make_unique<State::Parts>(model_, std::move(found)));
}

State::State(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
State::State(State&&) noexcept = default;
State& State::operator=(State&&) noexcept = default;
State::~State() = default;

const StatePairs& State::pairs() const { return parts_->names; }

std::vector<Tensor> State::run(const Feeds& feeds, const std::vector<std::string>& output_names) {
  return run(feeds, output_names, {});
}

std::vector<Tensor> State::run(const Feeds& feeds, const std::vector<std::string>& output_names,
                               const OutputBuffers& buffers) {
  return parts_->run(feeds, output_names, buffers, nullptr);
}

std::vector<StepProfile> State::profile(const Feeds& feeds) {
  std::vector<StepProfile> steps;
  parts_->run(feeds, {}, {}, &steps);
  return steps;
}

void State::reset() { parts_->reset(); }

}  // namespace blocq
