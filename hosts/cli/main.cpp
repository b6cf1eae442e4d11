#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>

#include "blocq/info.h"
#include "blocq/session.h"
#include "blocq/text.h"
#include "commands/commands.h"
#include "support/terminal.h"

namespace blocq::cli {
namespace {

constexpr int kMostThreads = 1024;

// Such as "x=1x3x224x224". The name may itself hold '='.
void add_shape(InputShapes& shapes, const std::string& text) {
  const auto wrong = [&] { return Error("expected NAME=1x3x224x224, got " + quote(text)); };
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw wrong();
  Shape shape;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data() + equals + 1; next != end;) {
    if (!shape.empty() && std::string_view("xX,").find(*next++) == std::string_view::npos) throw wrong();
    const auto [stop, error] = std::from_chars(next, end, shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) throw wrong();
    next = stop;
  }
  if (!shapes.emplace(text.substr(0, equals), shape).second)
    throw Error("an input is given twice: " + quote(text));
}

// One subcommand's flags.
class Command {
 public:
  Command(CLI::App& app, Arguments& arguments, const char* name, const char* description)
      : app_(app.add_subcommand(name, description)), arguments_(arguments) {}

  CLI::App* operator->() const { return app_; }

  void examples(const std::string& lines) const { app_->footer("Examples:\n" + lines); }

  // An Error from `parse` is wrong usage.
  CLI::Option* parsed_option(const std::string& flag, const std::function<void(const std::string&)>& parse,
                             const char* help) const {
    const auto parse_each = [flag, parse](const CLI::results_t& values) {
      try {
        for (const std::string& value : values) parse(value);
      } catch (const Error& error) {
        throw CLI::ValidationError(flag, error.what());
      }
      return true;
    };
    return app_->add_option(flag, CLI::callback_t(parse_each), help);
  }

  CLI::Option* takes_isa() const {
    return parsed_option(
               "--isa",
               [&options = arguments_.options](const std::string& name) { options.isa = parse_isa(name); },
               "Cap the instruction set: sse41, avx2, avx2_vnni, avx512_core, avx512_core_vnni or "
               "avx512_core_amx")
        ->type_name("NAME");
  }

  void takes_session_options() const {
    Options& options = arguments_.options;
    app_->option_defaults()->group("Session options");
    app_->add_option("--threads", options.threads,
                     "Threads per call; 0 follows CPU affinity and the cgroup quota")
        ->check(CLI::Range(0, kMostThreads).description(""));
    takes_isa();
    parsed_option(
        "--int8-kernels",
        [&options](const std::string& name) { options.int8_kernels = parse_int8_kernels(name); },
        "auto, or dnnl for oneDNN's primitives only")
        ->type_name("NAME");
    parsed_option(
        "--precision", [&options](const std::string& name) { options.precision = parse_precision(name); },
        "strict, or fast for bfloat16 in float layers where the CPU has it, and 8-bit data in weight-only "
        "layers")
        ->type_name("NAME");
    app_->add_option("--dense-layout", options.dense_layout,
                     "auto, or a layout for dense weights, such as NC16n4c");
    app_->add_option("--memory-limit", options.memory_limit,
                     "Bytes that a call may ask for, such as 500MB or 2GiB; 0 is the cgroup's limit or the "
                     "machine's memory")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->type_name("SIZE");
    app_->add_option("--seed", options.seed, "Seed the random operators that have no seed of their own")
        ->check(CLI::Range(std::int64_t{0}, std::int64_t{UINT32_MAX}).description(""))
        ->type_name("N");
    CLI::Option* const no_offload = app_->add_flag_callback(
        "--no-offload", [&options] { options.offload = false; },
        "Run the whole model on the generic fallback");
    app_->add_flag("--require-offload", options.require_offload,
                   "Fail if any conv or dense runs on the fallback")
        ->excludes(no_offload);
    app_->add_option("--require-quantized", options.require_quantized,
                     "Fail if a smaller share of the MACs is multiplied as integers, from 0 to 1")
        ->check(CLI::Range(0.0, 1.0).description(""))
        ->type_name("SHARE");
  }

  void takes_model() const {
    app_->add_option("MODEL", arguments_.model, "An .onnx or .blocq file")->required();
  }

  CLI::Option* takes_inputs() const {
    return app_
        ->add_option("-i,--input", arguments_.inputs, "A .npy, .npz or .pb file; repeat for more inputs")
        ->type_name("[NAME=]FILE")
        ->allow_extra_args(false);
  }

  void takes_shapes() const {
    parsed_option(
        "--shape", [&shapes = arguments_.shapes](const std::string& text) { add_shape(shapes, text); },
        "An input's shape; repeat for more inputs")
        ->type_name("NAME=AxB")
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  CLI::Option* takes_json() const { return app_->add_flag("--json", arguments_.json, "Print JSON"); }

 private:
  CLI::App* app_;
  Arguments& arguments_;
};

// Unlike CLI::Range, it refuses NaN.
CLI::Validator finite_amount() {
  return {[](const std::string& text) {
            const double value = std::strtod(text.c_str(), nullptr);
            return std::isfinite(value) && value >= 0 ? "" : "expected a number of at least 0, got " + text;
          },
          ""};
}

void define_run(const Command& command, Arguments& arguments) {
  command.takes_model();
  command.takes_inputs();
  command->add_option("-o,--output-dir", arguments.output, "Write each output there as NAME.npy")
      ->type_name("DIR");
  command.takes_session_options();
  command.examples(
      "  blocq run model.onnx --input image=cat.npy --output-dir out\n"
      "  blocq run encoder.onnx --input tokens.npz");
}

void define_explain(const Command& command, Arguments& arguments) {
  command.takes_model();
  CLI::Option* const json = command.takes_json();
  CLI::Option* const dot =
      command->add_flag("--dot", arguments.dot, "Print a Graphviz graph")->excludes(json);
  command->add_flag("--html", arguments.html, "Print a self-contained web page")
      ->excludes(json)
      ->excludes(dot);
  command->add_flag("--all", arguments.all, "List every node and weight, even for a large model");
  command->add_flag("--profile", arguments.profile, "Run the model and show each layer's time")
      ->excludes(json);
  command.takes_shapes();
  command.takes_inputs();
  command->add_option("-o,--output", arguments.output, "Write to a file instead of printing")
      ->type_name("FILE");
  command.takes_session_options();
  command.examples(
      "  blocq explain model.onnx --shape input=1x3x224x224\n"
      "  blocq explain model.onnx --html --profile -o model.html\n"
      "  blocq explain model.onnx --dot | dot -Tsvg > model.svg");
}

void define_check(const Command& command, Arguments& arguments) {
  command
      ->add_option("DIR", arguments.folders,
                   "A folder with model.onnx and test_data_set_*, or one above such")
      ->required();
  command
      ->add_option("--atol", arguments.absolute_tolerance,
                   "For floats; 1e-5 x max(1, largest value) by default")
      ->check(finite_amount());
  command
      ->add_option("--rtol", arguments.relative_tolerance,
                   "For floats; times each expected value, added to --atol")
      ->check(finite_amount());
  command.takes_session_options();
  command.examples(
      "  blocq check tests/cases/valid\n"
      "  blocq check my_case --isa avx2 --rtol 1e-3");
}

void define_bench(const Command& command, Arguments& arguments) {
  command.takes_model();
  command.takes_inputs();
  command.takes_shapes();
  CLI::Option* const seconds =
      command->add_option("--seconds", arguments.seconds, "How long to measure; 1 by default")
          ->check(finite_amount());
  command->add_option("--runs", arguments.runs, "Measure this many calls of each caller instead")
      ->check(CLI::Range(1, 100'000'000).description(""))
      ->excludes(seconds);
  command->add_option("--callers", arguments.callers, "Threads that call the one session at once")
      ->check(CLI::Range(1, kMostThreads).description(""));
  const auto add_count = [&](const char* flag, int& count, const char* help) {
    command->add_option(flag, count, help)
        ->check(CLI::Range(1, 1'000'000).description(""))
        ->each([&arguments](const std::string&) { arguments.generates = true; })
        ->excludes("--seconds", "--runs", "--callers", "--shape");
  };
  add_count("--prompt", arguments.prompt, "Time a decoder on a prompt of this many tokens; 128 by default");
  add_count("--tokens", arguments.tokens, "Then time this many tokens with a growing cache; 128 by default");
  command->add_flag("--profile", arguments.profile, "List each step's sources, kernel, time and GMAC/s");
  command->add_option("--trace", arguments.trace, "Write the steps as a Chrome trace")->type_name("FILE");
  command.takes_json();
  command.takes_session_options();
  command.examples(
      "  blocq bench model.onnx --threads 1 --profile\n"
      "  blocq bench decoder.onnx --prompt 128 --tokens 64\n"
      "  blocq bench encoder.onnx --shape input_ids=1x128 --callers 4 --json");
}

void define_compare(const Command& command, Arguments& arguments) {
  command.takes_model();
  command.takes_inputs();
  command.takes_shapes();
  command
      ->add_option("--float", arguments.float_model, "Rank layers by their error against this float original")
      ->type_name("MODEL");
  command.takes_json();
  command.takes_session_options();
  command.examples(
      "  blocq compare model.onnx\n"
      "  blocq compare model.onnx --float original.onnx --input cat.npy");
}

void define_compile(const Command& command, Arguments& arguments) {
  command.takes_model();
  command->add_option("-o,--output", arguments.output, "The file to write")
      ->type_name("FILE.blocq")
      ->required();
  command.takes_session_options();
  command.examples("  blocq compile model.onnx -o model.blocq");
}

void define_info(const Command& command, Arguments& /*arguments*/) {
  command.takes_isa();
  command.takes_json();
  command.examples("  blocq info --isa avx2");
}

struct Subcommand {
  const char* name;
  const char* description;
  void (*define)(const Command&, Arguments&);
  int (*execute)(const Arguments&);
};

constexpr std::array<Subcommand, 7> kSubcommands = {{
    {"run", "Run a model on input files", define_run, run_command},
    {"explain", "Say where each node runs, and why", define_explain, explain_command},
    {"check", "Check a model against ONNX test data", define_check, check_command},
    {"bench", "Measure load time, latency, throughput and memory", define_bench, bench_command},
    {"compare", "Compare each offloaded layer with the fallback", define_compare, compare_command},
    {"compile", "Write a model in the form that loads fastest", define_compile, compile_command},
    {"info", "Show the versions and what the CPU offers", define_info, info_command},
}};

void define_program(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", "blocq " + std::string(version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->column_width(34);
  for (const Subcommand& subcommand : kSubcommands) {
    subcommand.define(Command(app, arguments, subcommand.name, subcommand.description), arguments);
  }
  app.footer(
      "Examples:\n"
      "  blocq explain model.onnx\n"
      "  blocq run model.onnx --input image=cat.npy --output-dir out\n"
      "  blocq bench --help\n\n"
      "Exit status: 0 done; 1 bad model, bad input or mismatch; 2 wrong usage.");
}

// The public API has no layout parser. A session checks the layout before it reads its model, so loading an
// empty model reveals a bad one.
void check_dense_layout(const Options& options) {
  if (options.dense_layout == "auto") return;
  try {
    Session::from_bytes({}, options);
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("bad layout"))
      throw CLI::ValidationError("--dense-layout", error.what());
  }
}

// CLI11 starts some of its messages with the program's name, which report() adds again.
std::string without_program_name(std::string_view message) {
  constexpr std::string_view kPrefix = "blocq: ";
  return std::string(message.substr(message.starts_with(kPrefix) ? kPrefix.size() : 0));
}

int parse_and_execute(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Exact and fast int8 inference on CPUs.", "blocq");
  define_program(app, arguments);
  try {
    app.parse(argc, argv);
    check_dense_layout(arguments.options);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    report(without_program_name(error.what()) + "\nSee 'blocq " +
           (chosen.empty() ? "" : chosen[0]->get_name() + ' ') + "--help'.");
    return kWrongUsage;
  }
  for (const Subcommand& subcommand : kSubcommands) {
    if (app.got_subcommand(subcommand.name)) return subcommand.execute(arguments);
  }
  std::fputs(app.help().c_str(), stderr);
  return kWrongUsage;
}

}  // namespace
}  // namespace blocq::cli

int main(int argc, char** argv) {
  try {
    return blocq::cli::parse_and_execute(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("blocq: out of memory\n", stderr);
  } catch (const std::exception& error) {
    blocq::cli::report(error.what());
  }
  return blocq::cli::kFailed;
}
