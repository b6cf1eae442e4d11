#include "targets.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/dtype.h"
#include "blocq/session.h"
#include "io/tensor_file.h"
#include "layout/layout.h"
#include "ops/support/cast.h"
#include "runtime/compiled/container.h"
#include "runtime/session/model.h"

namespace blocq::fuzz {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::int64_t kMostInputElements = 1 << 14;
constexpr std::int64_t kMostMacs = 1 << 22;
constexpr std::int64_t kMostTrips = 100;

void expect(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error(what);
}

template <class Action>
void refusable(const Action& action) {
  try {
    action();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

// Makes the sanitizer see a tensor that is shorter than it says.
void read_all(const Tensor& tensor) {
  expect(tensor.clone().size() == tensor.size(), "a copy differs in size");
}

// A Loop may rightly run for ever. Made-up inputs are small, so they bound one.
bool may_run_long(const Graph& graph, bool is_main = true) {
  for (const Node& node : graph.nodes) {
    if (node.op->is("Loop")) {
      const Tensor* trips = graph.constant(node.input(0));
      const bool fed = is_main && std::ranges::count(graph.inputs, node.input(0)) > 0;
      if (trips ? integer_at(*trips) > kMostTrips : !fed) return true;
    }
    for (const auto& [name, value] : node.op->spec().attributes.entries()) {
      if (const auto* body = std::get_if<Subgraph>(&value); body && may_run_long(**body, false)) return true;
    }
  }
  return false;
}

Tensor make_up(const ValueInfo& input) {
  Shape shape;
  for (const Dim& dim : input.shape.value_or(std::vector<Dim>(2)))
    shape.push_back(dim.known() ? dim.size : 2);
  if (element_count(shape) > kMostInputElements) fail("too large to fuzz");
  Tensor numbers(DType::Int32, shape);
  for (int i = 0; i < numbers.size(); ++i) numbers.data<std::int32_t>()[i] = (i + 1) % 3;
  return cast(numbers, input.type);
}

void exercise(const Session& session) {
  Feeds feeds;
  InputShapes shapes;
  for (const ValueInfo& input : session.inputs())
    shapes[input.name] = (feeds[input.name] = make_up(input)).shape();
  if (may_run_long(session.model().portable) || session.explain(shapes).total_macs > kMostMacs) return;
  for (const Tensor& output : session.run(feeds)) read_all(output);
}

Options options_with(bool offload) {
  const char* isa = std::getenv("BLOCQ_FUZZ_ISA");  // NOLINT(concurrency-mt-unsafe)
  return {.threads = 1, .isa = isa ? parse_isa(isa) : Isa::Native, .offload = offload, .seed = 0};
}

void check_compiles(const Session& session) {
  const std::vector<std::byte> file = session.serialize();
  try {
    expect(Session::from_bytes(file, session.options()).metadata() == session.metadata(),
           "compiling changes the metadata");
  } catch (const Error& error) {
    expect(std::string_view(error.what()).find("out of memory") != std::string_view::npos,
           str("a model that loads no longer does once compiled: ", error.what()));
  }
}

void check_round_trip(std::string_view text, std::string_view axes, const Shape& shape) {
  const Layout parsed = Layout::parse(text, axes);
  expect(Layout::parse(parsed.text(), axes) == parsed, "a layout's text gives another layout");
  if (element_count(parsed.padded_shape(shape)) > kMostInputElements) return;
  Tensor logical(DType::Int32, shape);
  std::iota(logical.data<std::int32_t>(), logical.data<std::int32_t>() + logical.size(), 1);
  const Tensor back = crop(unpack(pack(logical, parsed), {parsed, shape}), shape);
  expect(std::ranges::equal(back.elements<std::int32_t>(), logical.elements<std::int32_t>()),
         "packing loses elements");
}

}  // namespace

void onnx(Bytes bytes) {
  refusable([&] {
    const Session session = Session::from_bytes(bytes, options_with(true));
    refusable([&] { exercise(session); });
    check_compiles(session);
    exercise(Session::from_bytes(bytes, options_with(false)));
  });
}

void compiled(Bytes bytes) {
  constexpr std::size_t kDescriptionSizeOffset = 24;
  refusable([&] { blocq::compiled::unseal(bytes); });
  if (bytes.size() < blocq::compiled::kHeaderSize) return;
  std::vector<std::byte> file(bytes.begin(), bytes.end());
  std::uint64_t description_size = 0;
  std::memcpy(&description_size, &file[kDescriptionSizeOffset], sizeof(description_size));
  blocq::compiled::seal(file, description_size);
  refusable([&] {
    const Session session = Session::from_bytes(file, options_with(true));
    refusable([&] { exercise(session); });
    session.serialize();
    // This one borrows the first's weights.
    refusable([&] { exercise(Session::from_bytes(file, options_with(true))); });
    exercise(Session::from_bytes(file, options_with(false)));
  });
}

void tensors(Bytes bytes) {
  refusable([&] {
    for (const NamedTensor& named : parse_tensors(bytes)) read_all(named.tensor);
  });
}

void layout(Bytes bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  refusable([&] { check_round_trip(text, kDenseAxes, {17, 10}); });
  refusable([&] { check_round_trip(text, "OIHW", {5, 7, 3, 2}); });
  refusable([&] { check_round_trip(text, "GOIW", {2, 3, 1, 4}); });
}

}  // namespace blocq::fuzz
