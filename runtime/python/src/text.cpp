#include <hodcart/tokenizer.hpp>

#include "define.hpp"

namespace hodcart {

HODCART_MEMBERS(EncodeOptions, add_special_tokens, parse_special_tokens)
HODCART_MEMBERS(DecodeOptions, skip_special_tokens)
HODCART_MEMBERS(TokenizeOptions, cache, version, on_error, max_skipped, on_skip, progress, workers,
                end_token)
HODCART_MEMBERS(ChatFormat::Role, before, after)
HODCART_MEMBERS(ChatFormat, start, roles, trims, system_joins_user, default_system, plain_marks)
HODCART_MEMBERS(ChatMessage, role, content)

namespace python {

template <>
struct Conversion<ChatFormat> {
  static ChatFormat from(const Argument& argument) {
    if (!py::isinstance<py::str>(argument.object))
      return members_in<ChatFormat>(argument.members(names_of<ChatFormat>()), argument, ".");
    constexpr std::array ready{ChatFormat::chatml, ChatFormat::llama3, ChatFormat::gemma};
    return ready.at(argument.choice({"chatml", "llama3", "gemma"}))();
  }
  static py::object to(const ChatFormat& format) { return python_record("ChatFormat", format); }
};

void define_text(py::module_& module) {
  py::class_<Tokenizer> tokenizer(
      module, "Tokenizer",
      "Reads a model's folder or its tokenizer.json, and gives Hugging Face's ids.");
  define_init(
      tokenizer, "Tokenizer(path)",
      +[](const std::filesystem::path& path) { return Tokenizer(path); });
  tokenizer
      .def(
          "encode",
          [](const Tokenizer& self, py::handle text, const py::kwargs& keywords) {
            const auto options = options_in<EncodeOptions>(keywords, "encode");
            const std::optional<std::string_view> letters = text_in(text);
            if (!letters) Argument(text, "encode(): text", {}).refuse("a string");
            return to_python(without_gil([&] { return self.encode(*letters, options); }));
          },
          py::arg("text"), "The ids of a text, with the template's own tokens.")
      .def(
          "decode",
          [](const Tokenizer& self, py::handle ids, const py::kwargs& keywords) {
            const auto options = options_in<DecodeOptions>(keywords, "decode");
            const auto numbers = elements_in<std::int32_t>({ids, "decode(): ids", {}});
            return to_python(without_gil([&] { return self.decode(numbers, options); }));
          },
          py::arg("ids"), "The text of a list or a tensor of ids.")
      .def("size", &Tokenizer::size, "The largest id and one.")
      .def("__len__", &Tokenizer::size)
      .def(
          "id_of",
          [](const Tokenizer& self, std::string_view token) {
            return to_python(self.id_of(token));
          },
          py::arg("token"), "The id of a token as tokenizer.json spells it, or None.")
      .def(
          "end_token", [](const Tokenizer& self) { return to_python(self.end_token()); },
          "The id that ends a document, or None.")
      .def("__repr__", [](const Tokenizer& self) {
        return py::str("Tokenizer({:,} tokens)").format(self.size());
      });
  define(module, "_chat_format(name)", "", +[](const ChatFormat& format) { return format; });
  define(module, "tokenized(dataset, field, tokenizer)",
         R"(The same examples with "tokens" in place of a text. It is a stored pass.)", &tokenized);
  define(module, "tokenized_chats(dataset, field, tokenizer, format)",
         R"(The same examples with "tokens" and "labels" in place of a list of messages.)",
         &tokenized_chats);
  define(module, "chat_prompt(messages, tokenizer, format)",
         "A chat's tokens, up to where the assistant's next message begins.", &chat_prompt);
}

}  // namespace python
}  // namespace hodcart
