#include <CLI/CLI.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/remote.hpp>
#include <iostream>

#include "commands.hpp"

namespace {

// libtorch warns programmers of deprecated functions, which a user of the command did not call.
struct NoWarnings : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

// Any other name gets torch.save's format, as checkpoints have many extensions.
void refuse_foreign_extension(const std::filesystem::path& out) {
  for (const char* other : {".onnx", ".h5", ".gguf", ".json", ".safetensor", ".sft"}) {
    if (out.extension() != other) continue;
    throw CLI::ValidationError(std::string("no format has the extension ") + other +
                               "; choose one with --format");
  }
}

std::map<std::string, std::string> parsed_metadata(const std::vector<std::string>& entries) {
  std::map<std::string, std::string> metadata;
  for (const std::string& entry : entries) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos)
      throw CLI::ValidationError("--metadata takes KEY=TEXT, not " + entry);
    metadata[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return metadata;
}

// libtorch's allocator has an error of its own, which readers pass on with their file's name.
std::string cause_of(const std::exception_ptr& error) {
  std::string cause = hodcart::detail::describe(error);
  if (cause != std::bad_alloc().what() && cause.find("can't allocate memory") == std::string::npos)
    return cause;
  return "out of memory: all commands but a plain inspect hold whole files in memory";
}

}  // namespace

int main(int argc, char** argv) {
  namespace cli = hodcart::cli;
  constexpr int bad_file = 1;
  constexpr int bad_usage = 2;
  constexpr int diff_trouble = 2;

  CLI::App app(
      "Reads PyTorch, TorchScript, Torch7, safetensors and NumPy files, Hugging Face model "
      "folders, sharded checkpoints and datasets, and executes nothing in them.",
      "hodcart");
  app.set_version_flag("--version", HODCART_VERSION);
  app.require_subcommand(1);

  cli::InspectOptions inspecting;
  CLI::App* inspect =
      app.add_subcommand("inspect", "Show what a checkpoint, a model's folder or a dataset holds");
  inspect->add_option("FILE", inspecting.file, "A file, a folder, or a pattern in quotes")
      ->required();
  inspect->add_option("--rows", inspecting.rows, "Of a dataset")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  const std::map<std::string, at::ScalarType> token_dtypes{
      {"uint8", at::kByte},    {"uint16", at::kUInt16}, {"int16", at::kShort},
      {"uint32", at::kUInt32}, {"int32", at::kInt},     {"int64", at::kLong}};
  std::string dtype;
  inspect->add_option("--dtype", dtype, "Of the tokens in files without a header")
      ->check(CLI::IsMember(token_dtypes));
  inspect->add_option("--separator", inspecting.separator, "The token between documents");
  inspect->add_flag("--json", inspecting.json, "Print the table of tensors, or of fields, as JSON");
  inspect->add_flag("--checksum", inspecting.checksum,
                    "Read and check the data, and add each tensor's CRC-32");

  cli::ConvertOptions converting;
  std::string format;
  CLI::App* convert = app.add_subcommand("convert", "Write a file's contents in another format");
  convert->add_option("IN", converting.in)->required();
  convert->add_option("OUT", converting.out, "Replaced if it exists")->required();
  convert->add_option("--key", converting.key, "Take only this part, such as model or state.model");
  convert
      ->add_option("--format", format,
                   "By default OUT's extension says: .t7, .safetensors, .npy, .npz, else torch")
      ->check(CLI::IsMember(cli::format_names));

  convert->add_flag("--tensors-only", converting.tensors_only,
                    "Write the tensors by their dotted names, and leave all else out");
  std::vector<std::string> metadata;
  convert
      ->add_option("--metadata", metadata, "Set a key of safetensors' metadata; it may be repeated")
      ->type_name("KEY=TEXT")
      ->allow_extra_args(false);

  std::array<std::string, 2> compared;
  CLI::App* diff = app.add_subcommand("diff", "List the keys that differ; exit with 1 if any do");
  diff->add_option("A", compared[0])->required();
  diff->add_option("B", compared[1])->required();

  cli::TokenizeCommandOptions tokenizing;
  CLI::App* tokenize =
      app.add_subcommand("tokenize", "Write a table's text as tokens, in Megatron's .bin and .idx");
  tokenize->add_option("FILE", tokenizing.files, "Files, folders, or patterns in quotes")
      ->required();
  tokenize
      ->add_option("--tokenizer", tokenizing.tokenizer, "A model's folder, or its tokenizer.json")
      ->required();
  tokenize->add_option("--output", tokenizing.prefix, "Writes this plus .bin, and plus .idx")
      ->required();
  tokenize->add_option("--column", tokenizing.column)->capture_default_str();
  tokenize->add_option("--split", tokenizing.split, "Of a folder with several, such as train");
  tokenize->add_option("--end-token", tokenizing.end_token,
                       "What ends each document; by default the folder says");
  tokenize->add_flag_callback("--no-end-token", [&] { tokenizing.end_token = ""; })
      ->excludes("--end-token");
  tokenize->add_option("--max-skipped", tokenizing.max_skipped, "Bad rows to report and leave out")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  tokenize->add_option("--workers", tokenizing.workers)->check(CLI::NonNegativeNumber);

  cli::HandoffBenchOptions timing;
  CLI::App* bench = app.add_subcommand("bench", "Measure this machine")->require_subcommand(1);
  CLI::App* handoff = bench->add_subcommand(
      "handoff", "Share or copy? Time a value's trip to a worker in each way");
  handoff->add_option("FILE", timing.files, "Also time what these checkpoints hold");
  handoff
      ->add_option("--sizes", timing.sizes,
                   "Of one tensor, as in 4KiB,1MiB; by default up to 16MiB")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE,...");
  handoff->add_option("--rounds", timing.rounds)
      ->check(CLI::Range(6, 100'000))
      ->capture_default_str();

  try {
    app.parse(argc, argv);
    for (std::string* path : {&inspecting.file, &converting.in, &converting.out, &compared.front(),
                              &compared.back(), &tokenizing.tokenizer})
      *path = hodcart::detail::public_path(*path);
    converting.metadata = parsed_metadata(metadata);
    if (format.empty()) refuse_foreign_extension(converting.out);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "hodcart: " << hodcart::detail::printable(error.what())
              << "; see hodcart --help\n";
    return bad_usage;
  }

  NoWarnings no_warnings;
  const c10::WarningUtils::WarningHandlerGuard quiet(&no_warnings);
  try {
    if (!format.empty()) converting.format = cli::format_names.at(format);
    if (!dtype.empty()) inspecting.dtype = token_dtypes.at(dtype);
    if (*inspect) cli::inspect(inspecting);
    if (*convert) cli::convert(converting);
#ifdef HODCART_CAN_TOKENIZE
    if (*tokenize) cli::tokenize(tokenizing);
#else
    if (*tokenize) throw hodcart::Error("this build lacks hodcart::tables or hodcart::text");
#endif
    if (*handoff) cli::bench_handoff(timing);
    const bool differ = *diff && cli::diff(compared[0], compared[1]);
    if (!std::cout.flush()) throw hodcart::Error("cannot write to the standard output");
    return differ ? 1 : 0;
  } catch (...) {
    // What goes wrong after reading does not know the file's name.
    const std::string cause = cause_of(std::current_exception());
    const auto is_named = [&](const std::string& file) {
      return !file.empty() && cause.starts_with(hodcart::detail::printable(file));
    };
    const std::string files =
        *diff ? compared[0] + " and " + compared[1] : inspecting.file + converting.in;
    const bool names_one = std::ranges::any_of(
        std::array{inspecting.file, converting.in, converting.out, compared[0], compared[1]},
        is_named);
    std::cerr << "hodcart: "
              << (names_one || files.empty() ? "" : hodcart::detail::printable(files) + ": ")
              << cause << '\n';
    return *diff ? diff_trouble : bad_file;
  }
}
