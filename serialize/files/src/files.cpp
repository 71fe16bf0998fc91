#include <c10/core/InferenceMode.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <hodcart/detail/npy_header.hpp>
#include <hodcart/detail/remote.hpp>

#include <hodcart/detail/replacement.hpp>
#include "about.hpp"
#include "folder/listing.hpp"
#include "folder/model_folder.hpp"
#include "formats.hpp"
#include "losses.hpp"
#include "zip.hpp"

namespace hodcart {
namespace detail {
namespace {

// What people have by accident in place of a checkpoint.
[[noreturn]] void refuse_unknown(std::string_view start) {
  const std::string text =
      boost::trim_left_copy_if(std::string(start), boost::is_any_of(" \t\r\n\xef\xbb\xbf"));
  if (start.empty()) fail_damaged("it is an empty file");
  if (text.starts_with("version https://git-lfs")) {
    fail_damaged("it is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  if (text.starts_with('<')) {
    fail_damaged(
        "it is an HTML page or XML, not a checkpoint; a download probably saved an error page");
  }
  if (start.starts_with("\x1f\x8b"))
    fail_unsupported("it is compressed with gzip; unpack it first");
  if (start.starts_with('\x80') && start.size() > 3 && start[2] != '\x8a') {
    fail_unsupported(
        "it is a plain pickle, not a file from torch.save; hodcart::unpickle reads those");
  }
  fail_unsupported(
      "it is cut short, or in none of these formats: torch.save, TorchScript, Torch7, safetensors, "
      "NumPy");
}

Contents read_by_signature(Loading& loading) {
  const std::string start(loading.input.peek(512));
  // Safetensors begins with a bare length, which can be any bytes. Only a .t7 file can imitate the
  // rest of its signature.
  if (const auto t7 = t7_encoding(start)) return {read_t7(loading, *t7), *t7};
  if (is_safetensors(start)) return {read_safetensors(loading), Format::safetensors};
  if (is_npy(start)) return {read_npy(loading), Format::npy};
  if (is_zip(start)) {
    ZipReader zip(loading);
    return is_npz(zip) ? Contents{read_npz(loading, zip), Format::npz} : read_archive(loading, zip);
  }
  if (is_tar(start)) return {read_tar(loading), Format::torch_legacy};
  if (is_legacy(start)) return {read_legacy(loading), Format::torch_legacy};
  refuse_unknown(start);
}

void check_options(Format format, const SaveOptions& options) {
  if (!options.metadata.empty() && format != Format::safetensors) {
    fail("only safetensors has metadata; put it in the value instead");
  }
}

void write_any(Saving& saving, const Value& value, Format format, const SaveOptions& options) {
  check_options(format, options);
  switch (format) {
    case Format::torch:
      return write_archive(saving, value);
    case Format::torch_legacy:
      return write_legacy(saving, value);
    case Format::torchscript:
      return write_script(saving, value);
    case Format::t7:
    case Format::t7_ascii:
      return write_t7(saving, value, format);
    case Format::safetensors:
      return write_safetensors(saving, value, options);
    case Format::npy:
      return write_npy(saving, value);
    case Format::npz:
      return write_npz(saving, value);
  }
  fail(static_cast<int>(format), " is not a Format");
}

void replace_file(const std::filesystem::path& path, const Value& value, const SaveOptions& options,
                  c10::function_ref<void(Saving&)> write) {
  Replacement replacement(path);
  Saving saving(value, replacement.file(), options.progress);
  write(saving);
  saving.finish();
  replacement.commit();
}

}  // namespace

void refuse_several_values(std::string_view where) {
  fail_damaged("it is damaged, or holds several values that were saved one after another: ", where);
}

void refuse_more_values(Input& input) {
  const std::uint64_t end = input.position();
  while (input.left() > 0) {
    const std::string_view rest = input.take(std::min<std::uint64_t>(input.left(), 64 << 10));
    if (rest.find_first_not_of(std::string_view("\0\r\n", 3)) != std::string_view::npos) {
      refuse_several_values(concat("the first ends at byte ", end));
    }
  }
}

void save_script(const ScriptModule& module, const Value& state, const std::filesystem::path& path,
                 const SaveOptions& options) {
  about(path, [&] {
    check_options(Format::torchscript, options);
    replace_file(path, state, options, [&](Saving& saving) { write_script(saving, module); });
  });
}

Format format_for_name(const std::filesystem::path& path) {
  if (boost::iends_with(path.native(), ".t7")) return Format::t7;
  if (boost::iends_with(path.native(), ".npy")) return Format::npy;
  if (boost::iends_with(path.native(), ".npz")) return Format::npz;
  return boost::iends_with(path.native(), ".safetensors") ? Format::safetensors : Format::torch;
}

Contents read_any(Input& input, const LoadOptions& options, Reading reading, Scratch* scratch) {
  const c10::InferenceMode ordinary_tensors(false);
  try {
    Loading loading(input, options, reading, scratch);
    return parsing([&] { return read_by_signature(loading); });
  } catch (const SeveralDevices&) {
    input.seek(0);
    Loading loading(input, options, reading, scratch);
    loading.keeps_devices = true;
    return parsing([&] { return read_by_signature(loading); });
  }
}

Contents read_one_file(const std::filesystem::path& path, const LoadOptions& options,
                       Reading reading, Scratch* scratch) {
  Input input(path, options.mmap || reading == Reading::outline);
  Contents contents = read_any(input, options, reading, scratch);
  contents.file_bytes = input.size();
  return contents;
}

Contents read_path(const std::filesystem::path& path, const LoadOptions& options, Reading reading) {
  if (!is_model_folder(path)) return read_one_file(path, options, reading);
  if (is_sharded_checkpoint(path)) return read_sharded_checkpoint(path, options, reading);
  return ModelFolder(path).read_all(options, reading);
}

Contents load_contents(const std::filesystem::path& path, const LoadOptions& options,
                       Reading reading) {
  const std::filesystem::path location = given_path(path);
  return about(location, [&] { return read_path(location, options, reading); });
}

}  // namespace detail

Value load(const std::filesystem::path& path, const LoadOptions& options) {
  return detail::load_contents(path, options, detail::Reading::whole).value;
}

void save(const Value& value, const std::filesystem::path& path, const SaveOptions& options) {
  detail::about(detail::public_path(path), [&] {
    const Value saved = options.tensors_only ? detail::named_tensors(value) : value;
    const Format format = options.format.value_or(detail::format_for_name(path));
    detail::replace_file(path, saved, options, [&](detail::Saving& saving) {
      detail::write_any(saving, saved, format, options);
    });
  });
}

std::string serialize(const Value& value, const SaveOptions& options) {
  return detail::about("cannot serialize", [&] {
    const Value saved = options.tensors_only ? detail::named_tensors(value) : value;
    detail::Saving saving(saved, -1, options.progress);
    detail::write_any(saving, saved, options.format.value_or(Format::torch), options);
    saving.finish();
    return saving.out.release();
  });
}

Value deserialize(std::string_view bytes, const LoadOptions& options) {
  return detail::about("cannot deserialize the data", [&] {
    detail::Input input(bytes);
    return detail::read_any(input, options, detail::Reading::whole).value;
  });
}

}  // namespace hodcart
