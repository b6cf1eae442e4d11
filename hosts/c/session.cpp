// Options, sessions and states.
#include "blocq/session.h"

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "blocq/info.h"
#include "hosts/c/call.h"
#include "hosts/c/status.h"

using namespace blocq;
using namespace blocq::c_api;

namespace {

/// A session's inputs or outputs as C sees them. It points into the session's strings.
class ValueList {
 public:
  explicit ValueList(const std::vector<ValueInfo>& values) {
    for (const ValueInfo& value : values) {
      Entry& entry = entries_.emplace_back();
      for (std::size_t axis = 0; value.shape && axis < value.shape->size(); ++axis) {
        entry.shape.push_back((*value.shape)[axis].size);
        entry.symbols.push_back((*value.shape)[axis].symbol.c_str());
      }
      entry.info = {value.name.c_str(), static_cast<std::int32_t>(value.type),
                    value.shape ? static_cast<std::int32_t>(value.shape->size()) : -1, entry.shape.data(),
                    entry.symbols.data()};
      names.push_back(value.name);
    }
  }

  const blocq_value_info* at(std::size_t index) const {
    if (index >= names.size())
      throw BadArgument(str("index is ", index, ", but the count is ", names.size()));
    return &entries_[index].info;
  }

  std::vector<std::string> names;

 private:
  struct Entry {
    Shape shape;
    std::vector<const char*> symbols;
    blocq_value_info info{};
  };

  std::deque<Entry> entries_;
};

}  // namespace

struct blocq_options : Options {};

struct blocq_session {
  Session session;
  ValueList inputs{session.inputs()};
  ValueList outputs{session.outputs()};
};

struct blocq_state {
  State state;
  std::vector<std::string> unpaired_outputs;
};

const char* blocq_version() { return version().data(); }

blocq_status blocq_options_create(blocq_options** options) {
  return yield(options, "options", [] { return new blocq_options; });
}

blocq_status blocq_options_set(blocq_options* options, const char* name, const char* value) {
  return status_of([&] {
    required(options, "options");
    required(name, "name");
    try {
      if (!set_option(*options, name, required(value, "the value")))
        fail("there is no such option; there are ", option_names());
    } catch (const Error& error) {
      throw BadArgument(str("option ", quote(name), ": ", error.what()));
    }
  });
}

void blocq_options_destroy(blocq_options* options) { delete options; }

blocq_status blocq_session_load(const char* path, const blocq_options* options, blocq_session** session) {
  return yield(session, "session", [&] {
    return new blocq_session{Session(required(path, "path"), options ? *options : blocq_options())};
  });
}

blocq_status blocq_session_load_bytes(const void* bytes, size_t size, const blocq_options* options,
                                      blocq_session** session) {
  return yield(session, "session", [&] {
    const std::span model(static_cast<const std::byte*>(required(bytes, "bytes")), size);
    return new blocq_session{Session::from_bytes(model, options ? *options : blocq_options())};
  });
}

void blocq_session_destroy(blocq_session* session) { delete session; }

size_t blocq_session_input_count(const blocq_session* session) {
  return session ? session->inputs.names.size() : 0;
}

size_t blocq_session_output_count(const blocq_session* session) {
  return session ? session->outputs.names.size() : 0;
}

blocq_status blocq_session_input(const blocq_session* session, size_t index, const blocq_value_info** info) {
  return yield(info, "info", [&] { return required(session, "session")->inputs.at(index); });
}

blocq_status blocq_session_output(const blocq_session* session, size_t index, const blocq_value_info** info) {
  return yield(info, "info", [&] { return required(session, "session")->outputs.at(index); });
}

blocq_status blocq_session_property(const blocq_session* session, const char* key, const char** value) {
  return yield(value, "value", [&] {
    const auto& properties = required(session, "session")->session.metadata().properties;
    const auto found = properties.find(required(key, "key"));
    return found == properties.end() ? nullptr : found->second.c_str();
  });
}

blocq_status blocq_session_run(const blocq_session* session, blocq_call* call) {
  return status_of([&] {
    required(call, "call")
        ->run(required(session, "session")->outputs.names, [&](const blocq_call::Names& names) {
          return session->session.run(call->feeds, names, call->buffers);
        });
  });
}

blocq_status blocq_session_explain(const blocq_session* session, const blocq_call* call, char** json) {
  return yield(json, "json", [&] {
    InputShapes shapes;
    for (const auto& [name, tensor] : call ? call->feeds : Feeds()) shapes[name] = tensor.shape();
    const std::string text = to_json(required(session, "session")->session.explain(shapes));
    char* copy = new char[text.size() + 1]{};
    std::ranges::copy(text, copy);
    return copy;
  });
}

void blocq_text_destroy(char* text) { delete[] text; }

blocq_status blocq_session_save(const blocq_session* session, const char* path) {
  return status_of([&] { required(session, "session")->session.save(required(path, "path")); });
}

blocq_status blocq_state_create(const blocq_session* session, const char* const* outputs,
                                const char* const* inputs, size_t count, blocq_state** state) {
  return yield(state, "state", [&] {
    StatePairs pairs;
    for (std::size_t i = 0; i < count; ++i) {
      const char* output = required(required(outputs, "outputs")[i], "a name in outputs");
      if (!pairs.emplace(output, required(required(inputs, "inputs")[i], "a name in inputs")).second)
        throw BadArgument("output " + quote(output) + " is paired twice");
    }
    blocq_state made{required(session, "session")->session.new_state(pairs), session->outputs.names};
    std::erase_if(made.unpaired_outputs,
                  [&](const std::string& name) { return made.state.pairs().contains(name); });
    return new blocq_state(std::move(made));
  });
}

blocq_status blocq_state_run(blocq_state* state, blocq_call* call) {
  return status_of([&] {
    required(call, "call")
        ->run(required(state, "state")->unpaired_outputs, [&](const blocq_call::Names& names) {
          return state->state.run(call->feeds, names, call->buffers);
        });
  });
}

blocq_status blocq_state_reset(blocq_state* state) {
  return status_of([&] { required(state, "state")->state.reset(); });
}

void blocq_state_destroy(blocq_state* state) { delete state; }
