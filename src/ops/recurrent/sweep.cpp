#include "ops/recurrent/sweep.h"

#include <algorithm>
#include <cstring>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "simd/gemm.h"
#include "simd/transpose.h"

namespace blocq {
namespace {

// A matrix of weights, with its strides. One of the two is 1.
template <class T>
struct Weights {
  const T* values;
  std::int64_t unit_stride;
  std::int64_t depth_stride;

  Weights from_unit(std::int64_t unit) const {
    return {values + unit * unit_stride, unit_stride, depth_stride};
  }
};

// c += a * b, where a is [m, k], b has n units of depth k, and the rows of c are `stride` apart.
template <class T>
void add_product(std::int64_t m, std::int64_t n, std::int64_t k, const T* a, const Weights<T>& b, T* c,
                 std::int64_t stride) {
  constexpr std::int64_t kMacsPerThread = 1 << 16;
  if (m == 0 || k == 0) return;
  parallel_for(n, divide_up(kMacsPerThread, m * k), [&](std::int64_t begin, std::int64_t end) {
    if constexpr (std::is_same_v<T, float>) {
      const bool by_unit = b.depth_stride == 1;
      simd::gemm({m, end - begin, k, a, k, b.from_unit(begin).values,
                  by_unit ? b.unit_stride : b.depth_stride, by_unit, c + begin, stride, 1, 1});
    } else {
      for (std::int64_t row = 0; row < m; ++row) {
        for (std::int64_t unit = begin; unit < end; ++unit) {
          const T* weights = b.from_unit(unit).values;
          T sum = 0;
          for (std::int64_t i = 0; i < k; ++i) sum += a[row * k + i] * weights[i * b.depth_stride];
          c[row * stride + unit] += sum;
        }
      }
    }
  });
}

// One direction of a layer. Gates are in ONNX's order: z, r, h for GRU and i, o, f, c for LSTM.
template <class T>
class Sweep {
 public:
  Sweep(const RecurrentParams& params, Inputs inputs, std::int64_t direction)
      : params_(params),
        inputs_(inputs),
        direction_(direction),
        steps_(inputs[kSequence].shape()[params.batch_first ? 1 : 0]),
        batch_(inputs[kSequence].shape()[params.batch_first ? 0 : 1]),
        size_(inputs[kHiddenWeights].shape()[2]),
        width_(params.gates() * size_),
        functions_(params.functions.data() + direction * std::ssize(params.functions) / params.directions()),
        lengths_(inputs.has(kLengths) ? integers_of(inputs[kLengths]) : Ints(batch_, steps_)),
        hidden_(initial_state(kInitialHidden)),
        cell_(initial_state(kInitialCell)),
        scratch_(batch_ * size_),
        gates_(batch_ * width_),
        hidden_weights_{part(kHiddenWeights), size_, 1} {
    for (const std::int64_t length : lengths_) {
      if (length < 0 || length > steps_) fail("sequence length ", length, " is not from 0 to ", steps_);
    }
  }

  void run(Outputs outputs) {
    // gemm would transpose the weights at every step. A few steps do not pay for the copy.
    constexpr std::int64_t kStepsWorthACopy = 4;
    if (std::is_same_v<T, float> && steps_ >= kStepsWorthACopy) transpose_hidden_weights();
    const Tensor projected = project_inputs();
    for (std::int64_t step = 0; step < steps_; ++step) {
      for_each_running(step, [&](std::int64_t item) {
        std::copy_n(projected.data<T>() + row_at(step, item) * width_, width_, gates_of(item));
      });
      advance(step);
      for_each_running(step, [&](std::int64_t item) {
        const std::int64_t time = time_at(step, item);
        const std::int64_t row = params_.batch_first
                                     ? (item * steps_ + time) * params_.directions() + direction_
                                     : (time * params_.directions() + direction_) * batch_ + item;
        std::copy_n(&hidden_[item * size_], size_, outputs[0].data<T>() + row * size_);
      });
    }
    // An empty sequence leaves its final states zero.
    for_each_running(0, [&](std::int64_t item) {
      for (std::size_t i = 1; i < outputs.size(); ++i)
        std::copy_n(&(i == 1 ? hidden_ : cell_)[item * size_], size_,
                    outputs[i].data<T>() + state_offset(item));
    });
  }

 private:
  // This direction's part of an input, or null.
  const T* part(RecurrentInput index) const {
    const Tensor& input = inputs_[index];
    return input.defined() ? input.data<T>() + direction_ * (input.size() / params_.directions()) : nullptr;
  }

  void transpose_hidden_weights() {
    transposed_ = Tensor(dtype_of<T>(), {size_, width_});
    simd::transpose(sizeof(T), width_, size_, part(kHiddenWeights), size_, transposed_.data(), width_);
    hidden_weights_ = {transposed_.data<T>(), 1, width_};
  }

  std::int64_t state_offset(std::int64_t item) const {
    return (params_.batch_first ? item * params_.directions() + direction_ : direction_ * batch_ + item) *
           size_;
  }

  std::vector<T> initial_state(RecurrentInput index) const {
    std::vector<T> state(batch_ * size_);
    for (std::int64_t item = 0; inputs_.has(index) && item < batch_; ++item)
      std::copy_n(inputs_[index].data<T>() + state_offset(item), size_, &state[item * size_]);
    return state;
  }

  std::int64_t time_at(std::int64_t step, std::int64_t item) const {
    const bool reversed = direction_ == 1 || params_.direction == RecurrentParams::Direction::Reverse;
    return reversed ? lengths_[item] - 1 - step : step;
  }

  std::int64_t row_at(std::int64_t step, std::int64_t item) const {
    return params_.batch_first ? item * steps_ + time_at(step, item) : time_at(step, item) * batch_ + item;
  }

  T* gates_of(std::int64_t item) { return &gates_[item * width_]; }

  void for_each_running(std::int64_t step, FunctionRef<void(std::int64_t)> action) const {
    for (std::int64_t item = 0; item < batch_; ++item) {
      if (step < lengths_[item]) action(item);
    }
  }

  // The inputs' share of every step's gates, with each bias that the reset gate does not scale.
  Tensor project_inputs() const {
    std::vector<T> bias(width_);
    if (const T* biases = part(kGateBiases)) {
      const std::int64_t unscaled = params_.linear_before_reset ? 2 * size_ : width_;
      for (std::int64_t i = 0; i < width_; ++i) bias[i] = biases[i] + (i < unscaled ? biases[width_ + i] : 0);
    }
    const std::int64_t rows = steps_ * batch_;
    Tensor projected(dtype_of<T>(), {rows, width_});
    for (std::int64_t row = 0; row < rows; ++row) std::ranges::copy(bias, projected.data<T>() + row * width_);
    const Tensor& sequence = inputs_[kSequence];
    const std::int64_t depth = sequence.shape()[2];
    add_product(rows, width_, depth, sequence.data<T>(), {part(kInputWeights), depth, 1}, projected.data<T>(),
                width_);
    return projected;
  }

  void activate(int function, T* values, std::int64_t count) const {
    if (params_.clip) {
      const T bound = *params_.clip;
      for (std::int64_t i = 0; i < count; ++i) values[i] = std::clamp(values[i], -bound, bound);
    }
    functions_[function].apply(values, count);
  }

  void advance(std::int64_t step) {
    const std::int64_t columns = params_.cell == Cell::Gru ? 2 * size_ : width_;
    add_product(batch_, columns, size_, hidden_.data(), hidden_weights_, gates_.data(), width_);
    if (params_.cell == Cell::Gru) {
      advance_gru(step);
    } else if (params_.cell == Cell::Lstm) {
      for_each_running(step, [&](std::int64_t item) { advance_lstm(item); });
    } else {
      for_each_running(step, [&](std::int64_t item) {
        activate(0, gates_of(item), size_);
        std::copy_n(gates_of(item), size_, &hidden_[item * size_]);
      });
    }
  }

  void advance_lstm(std::int64_t item) {
    T* input = gates_of(item);
    T* output = input + size_;
    T* forget = output + size_;
    T* candidate = forget + size_;
    T* cell = &cell_[item * size_];
    T* hidden = &hidden_[item * size_];
    const T* peepholes = part(kPeepholes);
    const auto open = [&](T* gate) {
      for (std::int64_t i = 0; peepholes && i < size_; ++i) gate[i] += peepholes[gate - input + i] * cell[i];
      activate(0, gate, size_);
    };
    open(input);
    open(forget);
    activate(1, candidate, size_);
    for (std::int64_t i = 0; i < size_; ++i)
      cell[i] = (params_.input_forget ? 1 - input[i] : forget[i]) * cell[i] + input[i] * candidate[i];
    open(output);
    std::copy_n(cell, size_, hidden);
    functions_[2].apply(hidden, size_);
    for (std::int64_t i = 0; i < size_; ++i) hidden[i] *= output[i];
  }

  void advance_gru(std::int64_t step) {
    const Weights<T> weights = hidden_weights_.from_unit(2 * size_);
    for_each_running(step, [&](std::int64_t item) { activate(0, gates_of(item), 2 * size_); });
    if (params_.linear_before_reset) {
      std::ranges::fill(scratch_, T{0});
      add_product(batch_, size_, size_, hidden_.data(), weights, scratch_.data(), size_);
      const T* bias = inputs_.has(kGateBiases) ? part(kGateBiases) + width_ + 2 * size_ : nullptr;
      for_each_running(step, [&](std::int64_t item) {
        T* reset = gates_of(item) + size_;
        for (std::int64_t i = 0; i < size_; ++i)
          reset[size_ + i] += reset[i] * (scratch_[item * size_ + i] + (bias ? bias[i] : 0));
      });
    } else {
      for_each_running(step, [&](std::int64_t item) {
        const T* reset = gates_of(item) + size_;
        for (std::int64_t i = 0; i < size_; ++i)
          scratch_[item * size_ + i] = reset[i] * hidden_[item * size_ + i];
      });
      add_product(batch_, size_, size_, scratch_.data(), weights, gates_.data() + 2 * size_, width_);
    }
    for_each_running(step, [&](std::int64_t item) {
      const T* update = gates_of(item);
      T* candidate = gates_of(item) + 2 * size_;
      T* hidden = &hidden_[item * size_];
      activate(1, candidate, size_);
      for (std::int64_t i = 0; i < size_; ++i)
        hidden[i] = (1 - update[i]) * candidate[i] + update[i] * hidden[i];
    });
  }

  const RecurrentParams& params_;
  Inputs inputs_;
  std::int64_t direction_;
  std::int64_t steps_;
  std::int64_t batch_;
  std::int64_t size_;
  std::int64_t width_;
  const GateFunction* functions_;
  Ints lengths_;
  std::vector<T> hidden_;
  std::vector<T> cell_;
  std::vector<T> scratch_;
  std::vector<T> gates_;
  Weights<T> hidden_weights_;
  Tensor transposed_;
};

}  // namespace

void sweep(const RecurrentParams& params, Inputs inputs, Outputs outputs) {
  for (Tensor& output : outputs) std::memset(output.data(), 0, output.byte_size());
  for (std::int64_t direction = 0; direction < params.directions(); ++direction) {
    if (inputs[kSequence].type() == DType::Float64) {
      Sweep<double>(params, inputs, direction).run(outputs);
    } else {
      Sweep<float>(params, inputs, direction).run(outputs);
    }
  }
}

}  // namespace blocq
