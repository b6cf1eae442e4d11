#include <algorithm>
#include <iostream>

#include "blocq/session.h"
#include "blocq/tensor_file.h"

// Prints how many of the demo's digits in the current folder are read right, and then a caught error.
int main() {
  const blocq::Session session("digits.onnx");
  const blocq::Tensor images = blocq::read_tensors("images.npy").at(0).tensor;
  const blocq::Tensor labels = blocq::read_tensors("labels.npy").at(0).tensor;
  const blocq::Tensor logits = session.run({{"input", images}}).at(0);

  int right = 0;
  const auto* row = logits.data<float>();
  for (const std::int64_t label : labels.elements<std::int64_t>()) {
    right += std::max_element(row, row + 10) - row == label ? 1 : 0;
    row += 10;
  }
  std::cout << right << '\n';

  try {
    const blocq::Session missing("missing.onnx");
  } catch (const blocq::Error& error) {
    std::cout << error.what() << '\n';
  }
}
