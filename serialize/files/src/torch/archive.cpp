#include "formats.hpp"
#include "torch/pickled_records.hpp"
#include "torch/script_read.hpp"

namespace hodcart::detail {

Contents read_archive(Loading& loading, ZipReader& zip) {
  if (zip.find("data.pkl") == nullptr) {
    fail_unsupported(
        "it is a zip file, but not one from torch.save or NumPy: the record \"data.pkl\" is "
        "missing, and none is an .npy");
  }
  Value value = read_pickled(loading, zip, "data");
  if (zip.find("constants.pkl") == nullptr) return {std::move(value), Format::torch};
  if (const std::optional<Dict> state = libtorch_optimizer_state(value)) {
    return {*state, Format::torchscript};
  }
  return script_contents(zip, value, read_pickled(loading, zip, "constants"));
}

void write_archive(Saving& saving, const Value& value) {
  ZipWriter zip(saving.out, archive_folder);
  add_pickled(saving, zip, value, Format::torch);
  zip.finish();
}

}  // namespace hodcart::detail
