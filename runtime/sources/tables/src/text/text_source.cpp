//     frames = lz4_frame[count] start:i64[count + 1] size:i64
//
// Each frame but the last holds `frame_bytes` of the text.

#include "text_source.hpp"

#include <arrow/util/compression.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <hodcart/detail/decompressor.hpp>
#include <hodcart/detail/fingerprint.hpp>
#include <hodcart/detail/hashing.hpp>
#include <hodcart/detail/waits.hpp>
#include <hodcart/pool.hpp>
#include <thread>

#include "../arrow_status.hpp"

namespace hodcart::detail {
namespace {

constexpr std::int64_t frame_bytes = 256 << 10;

std::unique_ptr<arrow::util::Codec> frame_codec() {
  return value_of(arrow::util::Codec::Create(arrow::Compression::LZ4));
}

const std::uint8_t* as_octets(const char* bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes);
}
std::uint8_t* as_octets(char* bytes) { return reinterpret_cast<std::uint8_t*>(bytes); }

/// The next frame's text, which is shorter only at the end.
std::string next_frame(Decompressor& input) {
  std::string text(frame_bytes, '\0');
  text.resize(input.read(text));
  return text;
}

template <class Action>
auto in_cache(Action action) {
  try {
    return action();
  } catch (const Error& error) {
    fail_system("it is compressed, and cannot be unpacked in the disk cache: ", error.what(),
                "; set HODCART_CACHE to a folder that has the space, or decompress it");
  }
}

}  // namespace

std::string Text::read(std::int64_t offset, std::int64_t bytes) const {
  std::string text(std::clamp<std::int64_t>(size_ - offset, 0, bytes), '\0');
  if (!text.empty()) read(offset, text);
  return text;
}

void Text::read(std::int64_t offset, std::span<char> into) const {
  if (form_ == Form::plain) return file_.read(offset, into);
  if (form_ == Form::one_frame) {
    Decompressor input(file_);
    next_frame(input).copy(into.data(), into.size(), offset);
    return;
  }
  const auto codec = frame_codec();
  std::string whole;
  while (!into.empty()) {
    const std::int64_t frame = offset / frame_bytes;
    const std::int64_t size = std::min(frame_bytes, size_ - frame * frame_bytes);
    const std::int64_t count = std::min(size - offset % frame_bytes, std::ssize(into));
    const std::int64_t start = frame_starts_.at(frame);
    const std::string packed = file_.read(start, frame_starts_.at(frame + 1) - start);
    if (count < size) whole.resize(size);
    char* const out = count < size ? whole.data() : into.data();
    const auto found =
        codec->Decompress(std::ssize(packed), as_octets(packed.data()), size, as_octets(out));
    if (!found.ok() || *found != size) {
      refuse_file(file_, ErrorKind::system, "it is damaged; delete it, and it is made again");
    }
    if (count < size) whole.copy(into.data(), count, offset % frame_bytes);
    offset += count;
    into = into.subspan(count);
  }
}

std::optional<Text> Text::of_frames(const std::filesystem::path& path) {
  constexpr std::int64_t width = sizeof(std::int64_t);
  if (version_or_none(path).size < width) return std::nullopt;
  Text text(File(path), Form::frames, 0);
  const std::int64_t end = text.file_.size() - width;
  text.file_.read(end, {reinterpret_cast<char*>(&text.size_), width});
  const std::int64_t count = (text.size_ - 1) / frame_bytes + 2;
  if (text.size_ < 1 || count > end / width) return std::nullopt;
  text.frame_starts_.resize(count);
  text.file_.read(end - count * width, {reinterpret_cast<char*>(text.frame_starts_.data()),
                                        static_cast<std::size_t>(count * width)});
  const bool is_whole = text.frame_starts_.front() == 0 &&
                        std::ranges::is_sorted(text.frame_starts_) &&
                        text.frame_starts_.back() == end - count * width;
  return is_whole ? std::optional(std::move(text)) : std::nullopt;
}

std::filesystem::path Unpacker::cache_folder() {
  const std::lock_guard lock(mutex_);
  if (!entry_) {
    const std::string name = concat(CacheEntry::prefix, "unpacked-", Hasher().add(folder_).text());
    entry_.emplace(disk_cache_folder() / name, /*is_private=*/true);
  }
  return entry_->folder();
}

Text Unpacker::text_of(const File& file) {
  if (!is_compressed(file)) return {file, Text::Form::plain, file.size()};
  Decompressor input(file);
  if (const auto size = std::ssize(next_frame(input)); size < frame_bytes) {
    return {file, Text::Form::one_frame, size};
  }
  // Each source has a folder, in which all but its present version's frames are litter.
  const std::filesystem::path folder =
      in_cache([&] { return cache_folder(); }) / Hasher().add(file.path().native()).text();
  const std::string name =
      Hasher().add(file.version().size, file.version().stamp, content_digest(file)).text();
  while (true) {
    const std::optional<FileLock> claim = in_cache(
        [&] { return FileLock::attempt(folder.native() + ".claim", FileLock::Mode::exclusive); });
    if (std::optional<Text> text = Text::of_frames(folder / name)) return std::move(*text);
    if (!claim) {
      WaitsEndWhen::check();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));  // Another rank is at it.
      continue;
    }
    if (claim->is_enforced())
      CacheEntry::remove_files(folder, [](const std::string&) { return true; });
    mkdir(folder.c_str(), S_IRWXU);
    write_frames(file, folder / name);
    if (std::optional<Text> text = Text::of_frames(folder / name)) return std::move(*text);
    fail_system("its copy in the disk cache was removed as it was made");
  }
}

void Unpacker::write_frames(const File& file, const std::filesystem::path& path) {
  const std::string unfinished = concat(path.native(), ".unfinished-", unique_name());
  const Descriptor out(
      open(unfinished.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  std::vector<std::int64_t> starts{0};
  const auto append = [&](std::string_view bytes) {
    in_cache([&] {
      if (!out.is_open()) fail_with_errno("cannot write it");
      if (!quota_.take(std::ssize(bytes)))
        fail("it is full, by HODCART_CACHE_BYTES or by its disk");
      check_file_size(starts.back() + bytes.size(), file_size_limit(), "cannot write it");
      write_exactly(out, starts.back(), bytes);
      sync_file_range(out.get(), starts.back(), std::ssize(bytes), SYNC_FILE_RANGE_WRITE);
    });
    starts.push_back(starts.back() + std::ssize(bytes));
  };
  try {
    const auto codec = frame_codec();
    Decompressor input(file);
    std::string packed(codec->MaxCompressedLen(frame_bytes, nullptr), '\0');
    std::int64_t size = 0;
    const auto pack = [&](std::string_view text) {
      const std::int64_t bytes = value_of(codec->Compress(
          std::ssize(text), as_octets(text.data()), std::ssize(packed), as_octets(packed.data())));
      append(std::string_view(packed).substr(0, bytes));
    };
    {
      // Packing takes about as long as unpacking, so another thread does it meanwhile.
      std::array<std::string, 2> texts;
      Pool packer(1);
      Future<void> packing;
      for (std::size_t turn = 0; !(texts[turn] = next_frame(input)).empty(); turn = 1 - turn) {
        size += std::ssize(texts[turn]);
        if (packing.valid()) packing.get();
        packing = packer.submit(share([&pack, &texts, turn] { pack(texts[turn]); }));
      }
      if (packing.valid()) packing.get();
    }
    std::vector<std::int64_t> ending = starts;
    ending.push_back(size);
    append({reinterpret_cast<const char*>(ending.data()), ending.size() * sizeof(size)});
    // Without the wait for the disk, a power cut could leave the name with other bytes. A link
    // never replaces a file that another process is reading.
    in_cache([&] {
      if (fdatasync(out.get()) != 0 && errno != EINVAL) fail_with_errno("cannot write it");
      if (link(unfinished.c_str(), path.c_str()) == 0 || errno == EEXIST) return;
      if (rename(unfinished.c_str(), path.c_str()) != 0) fail_with_errno("cannot write it");
    });
  } catch (...) {
    unlink(unfinished.c_str());
    throw;
  }
  unlink(unfinished.c_str());
}

}  // namespace hodcart::detail
