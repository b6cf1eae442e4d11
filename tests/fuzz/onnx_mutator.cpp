// Changing bytes mostly breaks the protobuf. This changes what a model says, and so reaches the operators.
#include <onnx/onnx_pb.h>

#include <array>
#include <cstring>
#include <limits>
#include <random>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  int below(int bound) { return static_cast<int>(random_() % bound); }

  void change(onnx::ModelProto& model) {
    if (below(16) == 0 && !model.opset_import().empty()) {
      any(*model.mutable_opset_import()).set_version(1 + below(27));
    } else {
      change(*model.mutable_graph());
    }
  }

 private:
  template <class List>
  auto any(List& list) -> decltype(*std::begin(list)) {
    return *(std::begin(list) + below(static_cast<int>(std::size(list))));
  }

  std::int64_t integer(std::int64_t old) {
    static constexpr std::array<std::int64_t, 10> kEdges = {
        33, 65, 257, 1 << 16, 1 << 27, INT32_MAX, INT32_MIN, 1LL << 33, INT64_MAX, INT64_MIN};
    const int way = below(8);
    if (way == 0) return any(kEdges);
    return way < 3 ? static_cast<std::int64_t>(old + std::uint64_t{2} * below(2) - 1) : below(9) - 3;
  }

  float number() {
    using Limits = std::numeric_limits<float>;
    static constexpr std::array<float, 12> kEdges = {0,
                                                     -1,
                                                     1,
                                                     0.5F,
                                                     2,
                                                     1e-20F,
                                                     1e10F,
                                                     Limits::max(),
                                                     Limits::denorm_min(),
                                                     Limits::infinity(),
                                                     -Limits::infinity(),
                                                     Limits::quiet_NaN()};
    return any(kEdges);
  }

  int element_type() {
    static constexpr std::array<int, 15> kTypes = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16, 21, 22};
    return any(kTypes);
  }

  void change(google::protobuf::RepeatedField<std::int64_t>& list) {
    if (list.empty() || below(6) == 0) {
      list.Add(integer(1));
    } else if (below(6) == 0) {
      list.RemoveLast();
    } else {
      std::int64_t& item = any(list);
      item = integer(item);
    }
  }

  // Keeps the data as long as the shape and type say, by repeating it.
  static void refill(onnx::TensorProto& tensor) {
    static constexpr std::array<int, 17> kSizes = {1, 4, 1, 1, 2, 2, 4, 8, 1, 1, 2, 8, 4, 8, 1, 1, 2};
    double bytes =
        static_cast<unsigned>(tensor.data_type()) < kSizes.size() ? kSizes[tensor.data_type()] : 0.5;
    for (const std::int64_t size : tensor.dims()) bytes *= static_cast<double>(size);
    if (!(bytes >= 0 && bytes <= 4096)) return;
    const std::string old = tensor.raw_data().empty() ? "\1" : tensor.raw_data();
    std::string& data = *tensor.mutable_raw_data();
    data.resize(static_cast<std::size_t>(bytes + 0.5));
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = old[i % old.size()];
  }

  template <class T>
  void overwrite(std::string& data, T value) {
    const int count = static_cast<int>(data.size() / sizeof(T));
    if (count > 0) std::memcpy(&data[below(count) * sizeof(T)], &value, sizeof(T));
  }

  void change(onnx::TensorProto& tensor) {
    const int way = below(8);
    if (way == 0) tensor.set_data_type(element_type());
    if (way == 1 || way == 2) change(*tensor.mutable_dims());
    if (way < 3) return refill(tensor);
    if (!tensor.int64_data().empty()) return change(*tensor.mutable_int64_data());
    if (tensor.data_type() == onnx::TensorProto::FLOAT)
      return overwrite(*tensor.mutable_raw_data(), number());
    if (tensor.data_type() == onnx::TensorProto::INT64)
      return overwrite(*tensor.mutable_raw_data(), integer(1));
    overwrite(*tensor.mutable_raw_data(), static_cast<std::int32_t>(integer(1)));
  }

  void change(onnx::ValueInfoProto& value) {
    auto& type = *value.mutable_type()->mutable_tensor_type();
    if (below(6) == 0) return type.set_elem_type(element_type());
    auto& dims = *type.mutable_shape()->mutable_dim();
    if (dims.empty() || below(6) == 0) return dims.Add()->set_dim_value(below(4));
    if (below(6) == 0) return dims.RemoveLast();
    auto& dim = any(dims);
    dim.set_dim_value(integer(dim.dim_value()));
  }

  void change(onnx::AttributeProto& attribute) {
    if (attribute.has_g()) return change(*attribute.mutable_g());
    if (attribute.has_t()) return change(*attribute.mutable_t());
    if (attribute.has_i()) return attribute.set_i(integer(attribute.i()));
    if (attribute.has_f()) return attribute.set_f(number());
    if (attribute.has_s()) return overwrite(*attribute.mutable_s(), any(",.->ijk"));
    if (attribute.floats().empty()) return change(*attribute.mutable_ints());
    any(*attribute.mutable_floats()) = number();
  }

  std::string any_name(const onnx::GraphProto& graph) {
    std::vector<std::string> names = {""};
    for (const auto& input : graph.input()) names.push_back(input.name());
    for (const auto& tensor : graph.initializer()) names.push_back(tensor.name());
    for (const auto& node : graph.node())
      names.insert(names.end(), node.output().begin(), node.output().end());
    return any(names);
  }

  void rewire(onnx::GraphProto& graph, onnx::NodeProto& node) {
    const int way = below(8);
    if (way == 0) return node.add_output("extra");
    if (way == 1) return graph.add_output()->set_name(any_name(graph));
    if (way == 2) return node.set_op_type(std::string(any(graph.node()).op_type()));
    if (way == 3 || node.input().empty()) return node.add_input(any_name(graph));
    if (way == 4) return node.mutable_input()->RemoveLast();
    any(*node.mutable_input()) = any_name(graph);
  }

  void change(onnx::GraphProto& graph) {
    if (graph.node().empty()) return;
    onnx::NodeProto& node = any(*graph.mutable_node());
    const int way = below(16);
    if (way < 4 && !graph.input().empty()) return change(any(*graph.mutable_input()));
    if (way < 8 && !graph.initializer().empty()) return change(any(*graph.mutable_initializer()));
    if (way < 13 && !node.attribute().empty()) return change(any(*node.mutable_attribute()));
    if (way == 13 && !node.attribute().empty()) return node.mutable_attribute()->RemoveLast();
    rewire(graph, node);
  }

  std::minstd_rand random_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data,
                                                                                      std::size_t size,
                                                                                      std::size_t capacity,
                                                                                      unsigned seed) {
  Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(5) == 0 || !model.ParseFromArray(data, static_cast<int>(size)))
    return LLVMFuzzerMutate(data, size, capacity);
  for (int changes = 1 + mutator.below(2); changes > 0; --changes) mutator.change(model);
  return model.SerializeToArray(data, static_cast<int>(capacity)) ? model.ByteSizeLong() : size;
}
