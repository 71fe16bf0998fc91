// TorchScript archives as `torch::save` writes them: modules that hold tensors and have no methods.

#include <hodcart/detail/nodes.hpp>

#include "formats.hpp"
#include "key_path.hpp"
#include "losses.hpp"
#include "text.hpp"
#include "torch/pickled_records.hpp"

namespace hodcart::detail {
namespace {

class ScriptWriter {
 public:
  /// The module as an Object of a class of its own, which is added to the code.
  Object declare(const ScriptModule& module, const std::string& path) {
    Dict attributes;
    std::string annotations;
    const auto add = [&](const std::string& name, const Value& value, std::string_view type) {
      if (!is_utf8(name) || printable(name) != name ||
          name.find_first_of("\"\\") != std::string::npos) {
        refuse_key(joined(path, name), "is a name that TorchScript's code cannot hold");
      }
      attributes.set(name, value);
      annotations += concat("  __annotations__[\"", name, "\"] = ", type, '\n');
    };
    const auto add_tensors = [&](const Named& tensors) {
      std::string names;
      for (const auto& [name, tensor] : tensors) {
        add(name, tensor, "Tensor");
        names += '"' + name + "\", ";
      }
      return names;
    };
    const std::string type = classes_++ == 0 ? "Module" : concat("Module", classes_);
    const std::string parameters = add_tensors(module.parameters);
    const std::string buffers = add_tensors(module.buffers);
    for (const ScriptModule& child : module.modules) {
      const Object object = declare(child, joined(path, child.name));
      add(child.name, object, object.class_name());
    }
    code += concat("class ", type, "(Module):\n  __parameters__ = [", parameters,
                   "]\n  __buffers__ = [", buffers, "]\n  __annotations__ = []\n", annotations);
    Object object("__torch__." + type, {}, attributes);
    object_node(object).form = ObjectNode::Form::allocation;
    return object;
  }

  std::string code;

 private:
  int classes_ = 0;
};

}  // namespace

void write_script(Saving& saving, const ScriptModule& module) {
  ScriptWriter writer;
  const Object root = writer.declare(module, "");
  ZipWriter zip(saving.out, archive_folder);
  add_pickled(saving, zip, root, Format::torchscript);
  zip.add("code/__torch__.py", writer.code);
  zip.add("constants.pkl", "\x80\x02).");  // An empty tuple.
  zip.finish();
}

void write_script(Saving& saving, const Value& list) {
  constexpr std::string_view only = ", but torch::save's format holds only a list of tensors";
  const std::optional<Named> tensors = children(list);
  if (!tensors) refuse_key("", "is ", describe(list.kind()), only);
  std::size_t index = 0;
  for (const auto& [name, tensor] : *tensors) {
    if (name != std::to_string(index++)) refuse_key(name, "is a name", only);
    if (tensor.kind() != Value::Kind::tensor)
      refuse_key(name, "is ", describe(tensor.kind()), only);
  }
  refuse_losses(list, "TorchScript");
  write_script(saving, ScriptModule{.parameters = *tensors});
}

}  // namespace hodcart::detail
