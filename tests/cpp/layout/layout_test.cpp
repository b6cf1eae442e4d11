#include "layout/layout.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <random>

#include "base/dtype.h"
#include "base/parallel.h"
#include "base/text.h"

namespace blocq {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Reads a stored index as digits, and returns the logical element that it holds, or -1 for padding.
std::int64_t logical_index(const Layout& layout, const Shape& logical, const Shape& stored,
                           std::int64_t index) {
  Shape place(logical.size(), 0);
  Shape weight(logical.size(), 1);
  for (std::size_t i = stored.size(); i-- > 0; index /= stored[i]) {
    const std::size_t axis =
        i < logical.size() ? layout.order()[i] : layout.blocks()[i - logical.size()].axis;
    place[axis] += index % stored[i] * weight[axis];
    weight[axis] *= stored[i];
  }
  std::int64_t flat = 0;
  for (std::size_t axis = 0; axis < logical.size(); ++axis) {
    if (place[axis] >= logical[axis]) return -1;
    flat = flat * logical[axis] + place[axis];
  }
  return flat;
}

void expect_round_trip(const Layout& layout, const Shape& shape, DType type, std::mt19937& random) {
  SCOPED_TRACE(str(layout.text(), ' ', type, shape));
  Tensor logical(type, shape);
  std::generate_n(logical.data<std::uint8_t>(), logical.byte_size(), [&] { return 1 + random() % 127; });
  const Tensor stored = pack(logical, layout);
  ASSERT_EQ(stored.shape(), layout.stored_shape(shape));
  for (std::int64_t i = 0; i < stored.size(); ++i) {
    const std::int64_t source = logical_index(layout, shape, stored.shape(), i);
    ASSERT_EQ(integer_at(stored, i), source < 0 ? 0 : integer_at(logical, source)) << i;
  }
  const Tensor padded = unpack(stored, {layout, shape});
  EXPECT_EQ(padded.shape(), layout.padded_shape(shape));
  EXPECT_EQ(integers_of(crop(padded, shape)), integers_of(logical));
}

TEST(Layout, DerivesPaddedAndStoredShapes) {
  const auto shapes = [](const char* text) {
    const Layout layout = Layout::parse(text, kDenseAxes);
    return str(layout.padded_shape({17, 10}), layout.stored_shape({17, 10}));
  };
  EXPECT_EQ(shapes("CN"), "[17, 10][10, 17]");
  EXPECT_EQ(shapes("NC8n"), "[24, 10][3, 10, 8]");
  EXPECT_EQ(shapes("NC8c"), "[17, 16][17, 2, 8]");
  EXPECT_EQ(shapes("CN16n4c"), "[32, 12][3, 2, 16, 4]");
  EXPECT_EQ(Layout::parse("OIHW2i8o4i", conv_axes(2)).stored_shape({9, 9, 3, 1}),
            (Shape{2, 2, 3, 1, 2, 8, 4}));
}

TEST(Layout, TheRightmostBlockVariesFastest) {
  const Tensor weight = make_tensor<std::int8_t>({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(integers_of(pack(weight, Layout::parse("NC2c2n", kDenseAxes))), (Shape{1, 3, 2, 4, 5, 0, 6, 0}));
}

TEST(Layout, EveryElementHasItsPlaceAndComesBack) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  for (int i = 0; i < 300 && !HasFailure(); ++i) {
    const std::string axes = std::array{"NC", "NC", "OIW", "OIHW", "GOIHW", "OIDHW"}[random() % 6];
    std::string text = axes;
    std::shuffle(text.begin(), text.end(), random);
    for (auto blocks = random() % 4; blocks > 0; --blocks) {
      const auto size = 1 + random() % 5;
      text += str(size, static_cast<char>(std::tolower(axes[random() % axes.size()])));
    }
    Shape shape(axes.size());
    for (std::int64_t& size : shape)
      size = random() % 30 == 0 ? 0 : 1 + std::int64_t(random() % (axes == "NC" ? 40 : 4));
    const Layout layout = Layout::parse(text, axes);
    EXPECT_EQ(layout.text(), text);
    expect_round_trip(layout, shape, std::array{DType::Int8, DType::Int16, DType::Int32, DType::Int64}[i % 4],
                      random);
  }
  const ThreadScope threads(3);
  expect_round_trip(Layout::parse("OHWI16o4i", "OIHW"), {70, 130, 3, 3}, DType::Int32, random);
}

TEST(Layout, RefusesABadStringWithItsPositionAndTheGrammar) {
  const std::vector<std::pair<std::string, int>> cases = {
      {"", 0},      {"N", 1},    {"NN", 1},         {"nc", 0},
      {"NCH", 2},   {"NC8", 3},  {"NCn", 2},        {"NC0n", 2},
      {"NC08n", 2}, {"NC8N", 3}, {"NC8n ", 4},      {"NC-8n", 2},
      {"NC8x", 3},  {"N8nC", 1}, {"NC512n512c", 6}, {"NC99999999999999999999n", 2}};
  for (const auto& [text, position] : cases) {
    EXPECT_THAT(
        [&] { Layout::parse(text, kDenseAxes); },
        ThrowsMessage<Error>(AllOf(HasSubstr(str("position ", position, ':')), HasSubstr("NC or CN"))))
        << text;
  }
}

TEST(Layout, RefusesShapesThatDoNotFit) {
  const Layout layout = Layout::parse("NC8n", kDenseAxes);
  EXPECT_THROW(layout.stored_shape({3}), Error);
  EXPECT_THROW(layout.stored_shape({INT64_MAX, 1}), Error);
  EXPECT_THROW(unpack(Tensor::zeros(DType::Int8, {2, 10, 8}), {layout, {17, 10}}), Error);
  EXPECT_THROW(crop(Tensor::zeros(DType::Int8, {2, 2}), {1, 3}), Error);
}

}  // namespace
}  // namespace blocq
