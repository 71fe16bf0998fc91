// The C++ side of the tests of tokenizers.

#include <ATen/ops/tensor.h>

#include <hodcart/tables.hpp>
#include <hodcart/tokenizer.hpp>
#include <hodcart/tokens.hpp>

#include "requests.hpp"

using namespace hodcart;
using namespace testing;

namespace {

ChatFormat format_in(const Dict& request) {
  const auto name = request["format"].as<std::string>();
  ChatFormat format = name == "llama3"  ? ChatFormat::llama3()
                      : name == "gemma" ? ChatFormat::gemma()
                                        : ChatFormat::chatml();
  read_option(request, "default_system", format.default_system);
  return format;
}

void add_documents(const Dict& request, const Tokenizer& tokenizer, Dict& reply) {
  std::shared_ptr<Dataset> table = table_files(option_in<Paths>(request, "files"));
  if (request.contains("bytes")) {
    const auto bytes = request["bytes"].as<at::Tensor>();
    table = with_fields(table, {text_field("text")}, [bytes](const Example& in, Row& out) {
      out.set_text(0, in.index() == 1 ? std::string_view(static_cast<const char*>(bytes.data_ptr()),
                                                         bytes.numel())
                                      : in.text("text"));
    });
  }
  List skipped;
  const auto on_skip = [&](const SkippedExample& example) { skipped.push_back(example.message); };
  const auto cache = option_in<std::filesystem::path>(request, "cache");
  const auto column = option_in<std::string>(request, "column", "text");
  std::shared_ptr<Dataset> documents =
      request.contains("format")
          ? tokenized_chats(table, column, tokenizer, format_in(request),
                            {.cache = cache, .on_error = OnError::skip, .on_skip = on_skip})
          : tokenized(table, column, tokenizer,
                      {.cache = cache,
                       .on_error = OnError::skip,
                       .on_skip = on_skip,
                       .end_token = option_in<std::optional<std::string>>(request, "end_token")});
  if (request.contains("length")) {
    documents = packed(
        documents, {.length = request["length"].as<int>(),
                    .packing = option_in(request, "chop", false) ? Packing::chop : Packing::whole,
                    .too_long = static_cast<TooLong>(option_in(request, "too_long", 0))});
  }
  List examples;
  for (std::int64_t i = 0; i < documents->size(); ++i) examples.push_back(example(*documents, i));
  reply.set("examples", examples);
  reply.set("skipped", skipped);
  reply.set("fingerprint", documents->fingerprint());
}

Dict answer(const Dict& request) {
  const Tokenizer tokenizer(request["tokenizer"].as<std::string>());
  Dict reply{{"size", tokenizer.size()}, {"end_token", tokenizer.end_token().value_or(-1)}};
  const EncodeOptions encoding{.add_special_tokens = option_in(request, "add_special", true),
                               .parse_special_tokens = option_in(request, "parse_special", false)};
  List encoded;
  for (const std::string& text : option_in<Names>(request, "texts"))
    encoded.push_back(at::tensor(tokenizer.encode(text, encoding)));
  reply.set("ids", encoded);
  List decoded;
  for (const Value& ids : option_in<std::vector<Value>>(request, "ids")) {
    decoded.push_back(tokenizer.decode(
        ids.as<at::Tensor>(), {.skip_special_tokens = option_in(request, "skip_special", true)}));
  }
  reply.set("texts", decoded);
  if (request.contains("prompt")) {
    std::vector<ChatMessage> messages;
    for (const Value& message : request["prompt"].as<List>())
      messages.push_back({message["role"].as<std::string>(), message["content"].as<std::string>()});
    reply.set("prompt", at::tensor(chat_prompt(messages, tokenizer, format_in(request))));
  }
  if (request.contains("files")) add_documents(request, tokenizer, reply);
  return reply;
}

}  // namespace

int main(int /*argc*/, char** argv) { answer_all(argv, answer); }
