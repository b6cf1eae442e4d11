#include "ops/recurrent/sweep.h"

#include <algorithm>
#include <limits>

#include "simd/cells.h"

namespace blocq {
namespace {

template <class T>
class Sweep {
 public:
  Sweep(const RecurrentParams& params, const RecurrentSizes& sizes, std::int64_t direction,
        const SweepTensors<T>& tensors, const SweepMemory<T>& memory)
      : params_(params),
        direction_(direction),
        steps_(sizes.steps),
        batch_(sizes.batch),
        size_(sizes.size),
        width_(sizes.width),
        tensors_(tensors),
        memory_(memory),
        functions_(params.functions.data() + direction * std::ssize(params.functions) / params.directions()),
        peepholes_(tensors.peepholes ? tensors.peepholes + direction * 3 * size_ : nullptr),
        reset_bias_(tensors.reset_bias ? tensors.reset_bias + direction * size_ : nullptr) {}

  void run(HiddenProduct<T> multiply) {
    std::int64_t longest = 0;
    for (std::int64_t item = 0; item < batch_; ++item) {
      start(item);
      longest = std::max(longest, length_of(item));
    }
    for (step_ = 0; step_ < longest; ++step_) {
      advance(multiply);
      for (std::int64_t item = 0; item < batch_; ++item) record(item);
    }
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<T, float>;

  std::int64_t length_of(std::int64_t item) const {
    return tensors_.lengths ? tensors_.lengths[item] : steps_;
  }

  std::int64_t time_of(std::int64_t item) const {
    const bool reversed = direction_ == 1 || params_.direction == RecurrentParams::Direction::Reverse;
    return reversed ? length_of(item) - 1 - step_ : step_;
  }

  std::int64_t state_offset(std::int64_t item) const {
    return (params_.batch_first ? item * params_.directions() + direction_ : direction_ * batch_ + item) *
           size_;
  }

  T* result_at(std::int64_t time, std::int64_t item) const {
    const std::int64_t row = params_.batch_first ? (item * steps_ + time) * params_.directions() + direction_
                                                 : (time * params_.directions() + direction_) * batch_ + item;
    return tensors_.outputs[0] + row * size_;
  }

  const T* projected_of(std::int64_t item) const {
    const std::int64_t row =
        params_.batch_first ? item * steps_ + time_of(item) : time_of(item) * batch_ + item;
    return tensors_.projected + (row * params_.directions() + direction_) * width_;
  }

  T* sums_of(std::int64_t item) const { return memory_.sums + item * memory_.sums_stride; }
  T* hidden_of(std::int64_t item) const { return memory_.states + item * size_; }
  /// A GRU keeps its hidden state times the reset gate here.
  T* cell_of(std::int64_t item) const { return hidden_of(batch_ + item); }

  void start(std::int64_t item) const {
    const std::int64_t length = length_of(item);
    if (length < 0 || length > steps_) fail("sequence length ", length, " is not from 0 to ", steps_);
    const auto seed = [&](const T* initial, T* state) {
      initial ? std::copy_n(initial + state_offset(item), size_, state) : std::fill_n(state, size_, T{0});
    };
    seed(tensors_.initial_hidden, hidden_of(item));
    seed(tensors_.initial_cell, cell_of(item));
    for (std::int64_t time = length; time < steps_; ++time) std::fill_n(result_at(time, item), size_, T{0});
    for (T* state : {tensors_.outputs[1], tensors_.outputs[2]}) {
      if (state && length == 0) std::fill_n(state + state_offset(item), size_, T{0});
    }
  }

  void record(std::int64_t item) const {
    const std::int64_t length = length_of(item);
    if (step_ < length) std::copy_n(hidden_of(item), size_, result_at(time_of(item), item));
    if (step_ + 1 == length) {
      if (T* last = tensors_.outputs[1]) std::copy_n(hidden_of(item), size_, last + state_offset(item));
      if (T* last = tensors_.outputs[2]) std::copy_n(cell_of(item), size_, last + state_offset(item));
    }
    // A batch's states are quantized together. As in ONNX Runtime, the state of a sequence that has ended
    // affects their range for one more step.
    if (step_ == length) std::fill_n(hidden_of(item), size_, T{0});
  }

  template <class Action>
  void for_each_running(const Action& action) const {
    for (std::int64_t item = 0; item < batch_; ++item) {
      if (step_ < length_of(item)) action(item);
    }
  }

  void advance(HiddenProduct<T> multiply) const {
    const bool resets_state = params_.cell == Cell::Gru && !params_.linear_before_reset;
    multiply(hidden_of(0), {0, resets_state ? 2 * size_ : width_});
    if (params_.cell == Cell::Lstm) return for_each_running([&](std::int64_t item) { advance_lstm(item); });
    if (params_.cell == Cell::Rnn) {
      return for_each_running([&](std::int64_t item) {
        activate(0, item, {0, size_});
        std::copy_n(sums_of(item), size_, hidden_of(item));
      });
    }
    for_each_running([&](std::int64_t item) { open_gru_gates(item); });
    if (resets_state) multiply(cell_of(0), {2 * size_, width_});
    for_each_running([&](std::int64_t item) { advance_gru(item); });
  }

  /// Whether the activations are the defaults, for which simd/cells.h has vector code.
  bool is_usual() const {
    using enum GateFunction::Kind;
    return functions_[0].kind == Sigmoid && functions_[1].kind == Tanh &&
           (params_.cell == Cell::Gru || (functions_[2].kind == Tanh && !params_.input_forget));
  }

  simd::CellRows rows_of(std::int64_t item) const
    requires kIsFloat
  {
    return {size_, projected_of(item), sums_of(item),
            params_.clip.value_or(std::numeric_limits<float>::infinity()), hidden_of(item)};
  }

  /// Adds the projected input to these columns of the sums, clips them, and applies activation number
  /// `function`.
  void activate(int function, std::int64_t item, Range columns) const {
    T* values = sums_of(item) + columns.begin;
    const T* projected = projected_of(item) + columns.begin;
    for (std::int64_t i = 0; i < columns.size(); ++i) values[i] += projected[i];
    if (params_.clip) {
      const T bound = *params_.clip;
      for (std::int64_t i = 0; i < columns.size(); ++i) values[i] = std::clamp(values[i], -bound, bound);
    }
    functions_[function].apply(values, columns.size());
  }

  void advance_lstm(std::int64_t item) const {
    T* cell = cell_of(item);
    if constexpr (kIsFloat) {
      if (is_usual()) return simd::advance_lstm(rows_of(item), peepholes_, cell);
    }
    T* input = sums_of(item);
    T* output = input + size_;
    T* forget = output + size_;
    const T* candidate = forget + size_;
    T* hidden = hidden_of(item);
    const auto open = [&](T* gate) {
      const std::int64_t first = gate - input;
      for (std::int64_t i = 0; peepholes_ && i < size_; ++i) gate[i] += peepholes_[first + i] * cell[i];
      activate(0, item, {first, first + size_});
    };
    open(input);
    open(forget);
    activate(1, item, {3 * size_, width_});
    for (std::int64_t i = 0; i < size_; ++i)
      cell[i] = (params_.input_forget ? 1 - input[i] : forget[i]) * cell[i] + input[i] * candidate[i];
    open(output);
    std::copy_n(cell, size_, hidden);
    functions_[2].apply(hidden, size_);
    for (std::int64_t i = 0; i < size_; ++i) hidden[i] *= output[i];
  }

  void open_gru_gates(std::int64_t item) const {
    if (!kIsFloat || !is_usual()) {
      activate(0, item, {0, 2 * size_});
    } else if constexpr (kIsFloat) {
      simd::open_gru_gates(rows_of(item));
    }
    if (params_.linear_before_reset) return;
    const T* reset = sums_of(item) + size_;
    std::transform(reset, reset + size_, hidden_of(item), cell_of(item), std::multiplies());
  }

  void advance_gru(std::int64_t item) const {
    if constexpr (kIsFloat) {
      if (is_usual()) return simd::advance_gru(rows_of(item), reset_bias_);
    }
    const T* update = sums_of(item);
    const T* reset = update + size_;
    T* candidate = sums_of(item) + 2 * size_;
    T* hidden = hidden_of(item);
    for (std::int64_t i = 0; reset_bias_ && i < size_; ++i)
      candidate[i] = (candidate[i] + reset_bias_[i]) * reset[i];
    activate(1, item, {2 * size_, width_});
    for (std::int64_t i = 0; i < size_; ++i)
      hidden[i] = (1 - update[i]) * candidate[i] + update[i] * hidden[i];
  }

  const RecurrentParams& params_;
  std::int64_t direction_;
  std::int64_t steps_;
  std::int64_t batch_;
  std::int64_t size_;
  std::int64_t width_;
  SweepTensors<T> tensors_;
  SweepMemory<T> memory_;
  const GateFunction* functions_;
  const T* peepholes_;
  const T* reset_bias_;
  std::int64_t step_ = 0;
};

}  // namespace

template <class T>
void sweep(const RecurrentParams& params, const RecurrentSizes& sizes, std::int64_t direction,
           const SweepTensors<T>& tensors, const SweepMemory<T>& memory, HiddenProduct<T> multiply) {
  Sweep<T>(params, sizes, direction, tensors, memory).run(multiply);
}

template void sweep(const RecurrentParams&, const RecurrentSizes&, std::int64_t, const SweepTensors<float>&,
                    const SweepMemory<float>&, HiddenProduct<float>);
template void sweep(const RecurrentParams&, const RecurrentSizes&, std::int64_t, const SweepTensors<double>&,
                    const SweepMemory<double>&, HiddenProduct<double>);

}  // namespace blocq
