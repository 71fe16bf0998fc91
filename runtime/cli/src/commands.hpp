#pragma once

// Each command prints its result and throws for a bad file.

#include <hodcart/files.hpp>

namespace hodcart::cli {

inline const std::map<std::string, Format> format_names{{"torch", Format::torch},
                                                        {"torch-legacy", Format::torch_legacy},
                                                        {"torchscript", Format::torchscript},
                                                        {"t7", Format::t7},
                                                        {"t7-ascii", Format::t7_ascii},
                                                        {"safetensors", Format::safetensors},
                                                        {"npy", Format::npy},
                                                        {"npz", Format::npz}};

struct InspectOptions {
  std::string file;
  bool json = false;
  bool checksum = false;
  /// These three are for data.
  std::int64_t rows = 5;
  std::optional<at::ScalarType> dtype;
  std::optional<std::int64_t> separator;
};
void inspect(const InspectOptions& options);
/// Shows a table, shards, token files or other files. Returns false for what may be a checkpoint.
bool inspect_data(const InspectOptions& options);
/// The same for a file that has turned out to be no checkpoint, though its name allows both.
bool inspect_as_data(const InspectOptions& options);

struct ConvertOptions {
  std::string in;
  std::string out;
  std::optional<std::string> key;
  std::optional<Format> format;
  bool tensors_only = false;
  std::map<std::string, std::string> metadata;
};
void convert(const ConvertOptions& options);

/// Returns whether the files differ.
bool diff(const std::string& first, const std::string& second);

struct TokenizeCommandOptions {
  std::vector<std::string> files;
  std::string tokenizer;
  std::string prefix;
  std::string column = "text";
  std::string split;
  std::optional<std::string> end_token;
  std::int64_t max_skipped = 0;
  std::optional<int> workers;
};
void tokenize(const TokenizeCommandOptions& options);

struct HandoffBenchOptions {
  std::vector<std::uint64_t> sizes;
  std::vector<std::string> files;
  int rounds = 25;
};
void bench_handoff(const HandoffBenchOptions& options);

}  // namespace hodcart::cli
