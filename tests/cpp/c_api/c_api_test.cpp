#include "blocq/c_api.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <thread>
#include <utility>

#include "import/import.h"
#include "runtime/compiled/compiled_file.h"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kRunningSum = R"(
  <ir_version: 10, opset_import: ["": 21], metadata_props: ["unit": "metre"]>
  g (float[n, 2] x, float[1, 2] total) => (float[n, 2] y, float[1, 2] next) <int64[1] axes = {0}> {
    y = Add(x, total)
    next = ReduceSum(y, axes)
  })";
constexpr const char* kEndlessLoop = R"(
  <ir_version: 10, opset_import: ["": 21]>
  g (int64 trips) => (float y) <float zero = {0}, float one = {1}> {
    y = Loop(trips, "", zero) <body = b (int64 i, bool go, float sum) => (bool go, float next) { next = Add(sum, one) }>
  })";
constexpr std::array<std::int64_t, 2> kOneRow = {1, 2};
constexpr std::array<std::int64_t, 2> kTwoRows = {2, 2};

testing::AssertionResult ok(blocq_status status) {
  return status == BLOCQ_OK ? testing::AssertionSuccess() : testing::AssertionFailure() << blocq_last_error();
}

void expect_failure(blocq_status status, blocq_status expected, const char* message) {
  EXPECT_EQ(status, expected);
  EXPECT_THAT(blocq_last_error(), HasSubstr(message));
}

class CApi : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(ok(blocq_call_create(&call))); }

  void TearDown() override {
    blocq_state_destroy(state);
    blocq_call_destroy(call);
    blocq_session_destroy(session);
  }

  blocq_status load(const char* text, const blocq_options* options = nullptr) {
    const std::vector<std::byte> bytes = blocq::write_compiled(blocq::import_onnx_text(text));
    return blocq_session_load_bytes(bytes.data(), bytes.size(), options, &session);
  }

  void load_and_feed() {
    ASSERT_TRUE(ok(load(kRunningSum)));
    ASSERT_TRUE(ok(blocq_call_set_input(call, "x", &x_tensor)));
    ASSERT_TRUE(ok(blocq_call_set_input(call, "total", &total_tensor)));
  }

  std::vector<float> output(const char* name) const {
    blocq_tensor tensor{};
    if (!ok(blocq_call_output(call, name, &tensor))) return {};
    const auto* elements = static_cast<const float*>(tensor.data);
    return {elements, elements + (tensor.rank == 0 ? 1 : tensor.shape[0] * tensor.shape[1])};
  }

  std::array<float, 4> x = {1, 2, 3, 4};
  std::array<float, 2> total = {10, 20};
  blocq_tensor x_tensor = {BLOCQ_FLOAT32, 2, kTwoRows.data(), x.data()};
  blocq_tensor total_tensor = {BLOCQ_FLOAT32, 2, kOneRow.data(), total.data()};
  blocq_session* session = nullptr;
  blocq_state* state = nullptr;
  blocq_call* call = nullptr;
};

TEST_F(CApi, DescribesTheModel) {
  ASSERT_TRUE(ok(load(kRunningSum)));
  EXPECT_EQ(blocq_session_input_count(session), 2);
  EXPECT_EQ(blocq_session_output_count(session), 2);
  const blocq_value_info* info = nullptr;
  ASSERT_TRUE(ok(blocq_session_input(session, 0, &info)));
  EXPECT_STREQ(info->name, "x");
  EXPECT_EQ(info->type, BLOCQ_FLOAT32);
  EXPECT_THAT(std::vector(info->shape, info->shape + info->rank), ElementsAre(-1, 2));
  EXPECT_THAT(std::vector<std::string>(info->symbols, info->symbols + 2), ElementsAre("n", ""));
  ASSERT_TRUE(ok(blocq_session_output(session, 1, &info)));
  EXPECT_STREQ(info->name, "next");
  expect_failure(blocq_session_output(session, 2, &info), BLOCQ_BAD_ARGUMENT, "index is 2");
  EXPECT_EQ(info, nullptr);

  const char* value = nullptr;
  ASSERT_TRUE(ok(blocq_session_property(session, "unit", &value)));
  EXPECT_STREQ(value, "metre");
  ASSERT_TRUE(ok(blocq_session_property(session, "colour", &value)));
  EXPECT_EQ(value, nullptr);
  EXPECT_THAT(blocq_version(), testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
}

TEST_F(CApi, ReadsTheInputsAnewInEachRun) {
  load_and_feed();
  ASSERT_TRUE(ok(blocq_session_run(session, call)));
  EXPECT_THAT(output("y"), ElementsAre(11, 22, 13, 24));
  x[0] = 5;
  ASSERT_TRUE(ok(blocq_session_run(session, call)));
  EXPECT_THAT(output("next"), ElementsAre(28, 46));
}

TEST_F(CApi, TakesAnOutputAsTheNextRunsInput) {
  load_and_feed();
  ASSERT_TRUE(ok(blocq_session_run(session, call)));
  blocq_tensor y{};
  ASSERT_TRUE(ok(blocq_call_output(call, "y", &y)));
  ASSERT_TRUE(ok(blocq_call_set_input(call, "x", &y)));
  blocq_call_cancel(call);
  EXPECT_EQ(blocq_session_run(session, call), BLOCQ_CANCELLED);
  blocq_call_uncancel(call);
  ASSERT_TRUE(ok(blocq_session_run(session, call)));
  EXPECT_THAT(output("y"), ElementsAre(21, 42, 23, 44));
}

TEST_F(CApi, WritesIntoTheCallersMemory) {
  load_and_feed();
  ASSERT_TRUE(ok(blocq_call_set_output(call, "y", &total_tensor)));
  expect_failure(blocq_session_run(session, call), BLOCQ_ERROR, "its buffer is float32 [1, 2]");
  ASSERT_TRUE(ok(blocq_call_set_output(call, "y", &x_tensor)));
  ASSERT_TRUE(ok(blocq_session_run(session, call)));
  EXPECT_THAT(x, ElementsAre(11, 22, 13, 24));
  blocq_tensor unasked{};
  expect_failure(blocq_call_output(call, "next", &unasked), BLOCQ_BAD_ARGUMENT, "no output 'next'");
}

TEST_F(CApi, AStateKeepsItsPairsAndOutlivesItsSession) {
  load_and_feed();
  expect_failure(blocq_state_create(session, nullptr, nullptr, 0, &state), BLOCQ_ERROR, "name the pairs");
  const char* next = "next";
  const char* input = "total";
  ASSERT_TRUE(ok(blocq_state_create(session, &next, &input, 1, &state)));
  blocq_session_destroy(std::exchange(session, nullptr));
  ASSERT_TRUE(ok(blocq_state_run(state, call)));
  ASSERT_TRUE(ok(blocq_call_set_input(call, "total", nullptr)));
  ASSERT_TRUE(ok(blocq_state_run(state, call)));
  EXPECT_THAT(output("y"), ElementsAre(25, 48, 27, 50));
  EXPECT_THAT(output("next"), ElementsAre());
  ASSERT_TRUE(ok(blocq_state_reset(state)));
  ASSERT_TRUE(ok(blocq_call_set_output(call, "next", nullptr)));
  ASSERT_TRUE(ok(blocq_state_run(state, call)));
  EXPECT_THAT(output("next"), ElementsAre(4, 6));
}

TEST_F(CApi, AnotherThreadCancelsARun) {
  ASSERT_TRUE(ok(load(kEndlessLoop)));
  std::int64_t trips = INT64_MAX;
  const blocq_tensor scalar = {BLOCQ_INT64, 0, nullptr, &trips};
  ASSERT_TRUE(ok(blocq_call_set_input(call, "trips", &scalar)));
  const std::jthread canceller([this] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    blocq_call_cancel(call);
  });
  expect_failure(blocq_session_run(session, call), BLOCQ_CANCELLED, "cancelled");
  trips = 3;
  EXPECT_EQ(blocq_session_run(session, call), BLOCQ_CANCELLED);
  blocq_call_uncancel(call);
  ASSERT_TRUE(ok(blocq_session_run(session, call)));
  EXPECT_THAT(output("y"), ElementsAre(3));
}

TEST_F(CApi, ExplainsForTheCallsShapesAndOptions) {
  blocq_options* options = nullptr;
  ASSERT_TRUE(ok(blocq_options_create(&options)));
  expect_failure(blocq_options_set(options, "thread", "1"), BLOCQ_BAD_ARGUMENT, "there are threads, isa");
  expect_failure(blocq_options_set(options, "threads", "two"), BLOCQ_BAD_ARGUMENT, "'two' is not a count");
  EXPECT_TRUE(ok(blocq_options_set(options, "threads", "3")));
  EXPECT_TRUE(ok(load(kRunningSum, options)));
  blocq_options_destroy(options);
  ASSERT_TRUE(ok(blocq_call_set_input(call, "x", &x_tensor)));
  for (const blocq_call* shapes : std::array<const blocq_call*, 2>{call, nullptr}) {
    char* json = nullptr;
    ASSERT_TRUE(ok(blocq_session_explain(session, shapes, &json)));
    EXPECT_THAT(json, HasSubstr("\"threads\": 3"));
    EXPECT_THAT(json, HasSubstr(shapes ? "\"shapes_assumed\": false" : "\"shapes_assumed\": true"));
    blocq_text_destroy(json);
  }
}

TEST_F(CApi, SavesAndLoadsFiles) {
  load_and_feed();
  const std::filesystem::path path = std::filesystem::path(testing::TempDir()) / "c_api_test.blocq";
  ASSERT_TRUE(ok(blocq_session_save(session, path.c_str())));
  blocq_session_destroy(session);
  ASSERT_TRUE(ok(blocq_session_load(path.c_str(), nullptr, &session)));
  ASSERT_TRUE(ok(blocq_session_run(session, call)));
  EXPECT_THAT(output("next"), ElementsAre(24, 46));
  std::filesystem::remove(path);
  blocq_session* other = session;
  expect_failure(blocq_session_load(path.c_str(), nullptr, &other), BLOCQ_ERROR, "c_api_test.blocq");
  EXPECT_EQ(other, nullptr);
}

TEST_F(CApi, RefusesBadTensors) {
  const auto refuses = [&](blocq_tensor tensor, const char* message) {
    expect_failure(blocq_call_set_input(call, "x", &tensor), BLOCQ_BAD_ARGUMENT, message);
    expect_failure(blocq_call_set_output(call, "x", &tensor), BLOCQ_BAD_ARGUMENT, "output 'x': ");
  };
  const std::array<std::int64_t, 3> odd = {-1, INT64_MAX, INT64_MAX};
  refuses({8, 2, kOneRow.data(), x.data()}, "type number 8");
  refuses({BLOCQ_UNDEFINED, 2, kOneRow.data(), x.data()}, "type number 0");
  refuses({BLOCQ_FLOAT32, -1, kOneRow.data(), x.data()}, "rank is -1");
  refuses({BLOCQ_FLOAT32, 2, nullptr, x.data()}, "shape is null");
  refuses({BLOCQ_FLOAT32, 2, kOneRow.data(), nullptr}, "data is null");
  refuses({BLOCQ_FLOAT32, 1, odd.data(), x.data()}, "input 'x': ");
  refuses({BLOCQ_FLOAT32, 2, &odd[1], x.data()}, "input 'x': ");
  refuses({BLOCQ_FLOAT32, 2, kOneRow.data(), reinterpret_cast<char*>(x.data()) + 1}, "not aligned");
}

TEST_F(CApi, RefusesNullPointers) {
  load_and_feed();
  const blocq_value_info* info = nullptr;
  blocq_session* none = nullptr;
  char* json = nullptr;
  for (const blocq_status status :
       {blocq_options_create(nullptr), blocq_options_set(nullptr, "threads", "1"),
        blocq_session_load(nullptr, nullptr, &none), blocq_session_load("a", nullptr, nullptr),
        blocq_session_load_bytes(nullptr, 9, nullptr, &none), blocq_session_input(nullptr, 0, &info),
        blocq_session_property(session, nullptr, nullptr), blocq_session_run(nullptr, call),
        blocq_session_run(session, nullptr), blocq_session_explain(nullptr, call, &json),
        blocq_session_save(session, nullptr), blocq_state_create(session, nullptr, nullptr, 1, &state),
        blocq_state_run(nullptr, call), blocq_state_reset(nullptr), blocq_call_create(nullptr),
        blocq_call_set_input(call, nullptr, &x_tensor), blocq_call_set_output(nullptr, "y", nullptr),
        blocq_call_output(call, nullptr, nullptr)}) {
    EXPECT_EQ(status, BLOCQ_BAD_ARGUMENT);
  }
  EXPECT_EQ(blocq_session_input_count(nullptr), 0);
}

TEST_F(CApi, EachThreadHasItsOwnMessage) {
  blocq_call_create(nullptr);
  std::jthread([] {
    expect_failure(blocq_state_reset(nullptr), BLOCQ_BAD_ARGUMENT, "state is null");
  }).join();
  EXPECT_STREQ(blocq_last_error(), "call is null");
}

}  // namespace
