#include "tensor_data.hpp"

#include <ATen/DeviceAccelerator.h>
#include <c10/core/GradMode.h>
#include <c10/util/accumulate.h>

#include <hodcart/detail/accelerator.hpp>
#include <hodcart/detail/deferred.hpp>

#include "io/bulk_read.hpp"

namespace hodcart::detail {
namespace {

bool is_present(c10::Device device) {
  return device.is_cpu() || device.is_meta() ||
         (at::getAccelerator() == device.type() &&
          std::max<int>(device.index(), 0) < at::accelerator::deviceCount());
}

void in_chunks(const void* data, std::size_t size, TakeChunk take) {
  const std::string_view bytes(static_cast<const char*>(data), size);
  for (std::size_t done = 0; done < size; done += chunk_bytes)
    take(bytes.substr(done, chunk_bytes));
}

// Copies need no arithmetic, and libtorch cannot copy some narrow dtypes as themselves.
at::Tensor as_integers(const at::Tensor& tensor) {
  if (tensor.is_conj() || tensor.is_neg() || tensor.element_size() > 2) return tensor;
  return tensor.view(tensor.element_size() == 1 ? at::kByte : at::kShort);
}

constexpr std::int64_t largest_copy = 8 << 20;

void copy_in_chunks(const at::Tensor& tensor, TakeChunk take) {
  const std::size_t bytes = std::min<std::size_t>(tensor.nbytes(), largest_copy);
  const c10::Storage buffer =
      tensor.is_cpu() ? allocate_storage(bytes) : FetchStream::pinned_storage(bytes);
  for_each_piece(tensor, largest_copy / tensor.element_size(), [&](const at::Tensor& piece) {
    const at::Tensor packed = contiguous_view_of(buffer, piece.scalar_type(), piece.sizes());
    if (piece.is_cpu()) {
      packed.copy_(piece);
    } else {
      const FetchStream fetching(piece.device());
      packed.copy_(piece, /*non_blocking=*/true);
      fetching.synchronize();
    }
    in_chunks(packed.const_data_ptr(), packed.nbytes(), take);
  });
}

}  // namespace

void check_device(const LoadOptions& options) {
  if (options.device && !is_present(*options.device)) {
    fail("the device ", *options.device, " is absent");
  }
}

Loading::Loading(Input& source, const LoadOptions& options, Reading reading, Scratch* scratch)
    : input(source),
      budget(source.size()),
      is_outline(reading == Reading::outline),
      options_(options),
      scratch_(scratch),
      is_held_(reading == Reading::borrowed && source.hold_mapped()) {
  check_device(options);
}

c10::Storage Loading::storage(std::uint64_t bytes, std::size_t alignment,
                              std::optional<std::uint32_t>* crc) {
  input.require(bytes);
  const bool is_aligned = input.position() % alignment == 0;
  const auto mapped = [&] {
    return borrowed_storage(input.mapping().get() + input.position(), bytes, input.mapping());
  };
  if ((is_unread() || (options_.mmap && is_aligned)) && input.is_file() && bytes > 0) {
    c10::Storage storage = mapped();
    input.skip(bytes);
    return storage;
  }

  constexpr std::uint64_t least_to_borrow = 64 << 10;
  c10::Storage storage = is_held_ && is_aligned && bytes >= least_to_borrow ? mapped()
                         : scratch_ != nullptr ? scratch_->take(bytes)
                                               : storage_to_read_into(bytes);
  const std::uint32_t computed =
      read_bulk(input, static_cast<char*>(storage.mutable_data()), bytes, crc != nullptr,
                [this](std::uint64_t more) { report(more); });
  if (crc != nullptr) *crc = computed;
  return storage;
}

void Loading::report(std::uint64_t more) {
  constexpr std::uint64_t report_every = 16 << 20;
  done_ += more;
  if (options_.progress && done_ % report_every < more) options_.progress(done_, input.size());
}

c10::Device Loading::device_for(std::string_view saved_on) {
  if (options_.device) return *options_.device;
  if (saved_on == "cpu") return at::kCPU;
  const std::optional<c10::DeviceType> accelerator = present_accelerator();
  if (!accelerator || !saved_on.starts_with(c10::DeviceTypeName(*accelerator, true))) {
    return at::kCPU;
  }
  const c10::Device saved{std::string(saved_on)};
  if (keeps_devices) return is_present(saved) ? saved : at::kCPU;
  if (first_saved_on_.value_or(saved) != saved) throw SeveralDevices();
  first_saved_on_ = saved;
  return *accelerator;  // With no index, it is the current one.
}

c10::Storage Loading::placed(c10::Storage storage, std::string_view saved_on) {
  if (is_outline) return storage;
  const c10::Device device = device_for(saved_on);
  if (device.is_cpu()) return storage;
  return flat_view_of(std::move(storage), at::kByte).to(device).storage();
}

std::uint64_t byte_count(std::int64_t count, std::size_t size) {
  std::int64_t bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, size, &bytes)) {
    fail_damaged("it is damaged: it claims ", count, " elements of ", size, " bytes");
  }
  return bytes;
}

// Sizes of 0 are left out of the test, because strides multiply the others.
const char* why_not_readable(at::IntArrayRef sizes) {
  static_assert(most_dimensions == 64);
  if (sizes.size() > most_dimensions) return "has over 64 dimensions";
  constexpr std::int64_t most_elements = std::int64_t{1} << 58;
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count) ||
        count > most_elements) {
      return "has sizes that multiply to over 2^58";
    }
  }
  return nullptr;
}

std::int64_t element_count(at::IntArrayRef sizes) {
  if (sizes.size() > most_dimensions)
    fail_unsupported("a tensor has over ", most_dimensions, " dimensions");
  if (why_not_readable(sizes) != nullptr)
    fail_damaged("it is damaged: a tensor has the shape ", sizes);
  return c10::multiply_integers(sizes);
}

static bool lies_inside(const c10::Storage& storage, at::ScalarType dtype, at::IntArrayRef sizes,
                        at::IntArrayRef strides, std::int64_t offset) {
  if (sizes.size() != strides.size() || sizes.size() > most_dimensions || offset < 0) return false;
  const bool is_empty = element_count(sizes) == 0;
  std::int64_t last = offset;
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    std::int64_t reach = 0;
    if (strides[dim] < 0 || __builtin_mul_overflow(sizes[dim], strides[dim], &reach) ||
        (!is_empty && __builtin_add_overflow(last, reach - strides[dim], &last))) {
      return false;
    }
  }
  const int packed = dtype == at::kQUInt4x2 ? 2 : dtype == at::kQUInt2x4 ? 4 : 1;
  return is_empty || std::cmp_less(last / packed, storage.nbytes() / c10::elementSize(dtype));
}

bool lies_inside(const at::Tensor& tensor) {
  return lies_inside(tensor.storage(), tensor.scalar_type(), tensor.sizes(), tensor.strides(),
                     tensor.storage_offset());
}

void check_view(const TypedStorage& storage, at::IntArrayRef sizes, at::IntArrayRef strides,
                std::int64_t offset) {
  if (lies_inside(storage.storage, storage.dtype, sizes, strides, offset)) return;
  fail_damaged("a tensor of shape ", sizes, ", strides ", strides, " and offset ", offset,
               " reaches past its storage of ",
               storage.storage.nbytes() / c10::elementSize(storage.dtype), " elements");
}

at::Tensor checked_view(const TypedStorage& storage, at::IntArrayRef sizes, at::IntArrayRef strides,
                        std::int64_t offset) {
  check_view(storage, sizes, strides, offset);
  return view_of(storage.storage, storage.dtype, sizes, strides, offset);
}

// The two halves of a complex number are swapped apart.
void swap_bytes(const c10::Storage& storage, at::ScalarType dtype) {
  const std::size_t width = c10::elementSize(dtype) / (at::isComplexType(dtype) ? 2 : 1);
  if (width == 1) return;
  if (storage.device_type() != at::kCPU)
    fail_unsupported("load this big-endian file to the CPU first");
  auto* first = static_cast<char*>(storage.mutable_data());
  for (std::size_t end = width; end <= storage.nbytes(); end += width) {
    std::reverse(first + end - width, first + end);
  }
}

const char* why_not_dense(const at::Tensor& tensor) {
  if (!tensor.defined()) return "is an undefined tensor";
  if (tensor.is_nested()) return "is a nested tensor";
  if (is_sparse_layout(tensor.layout())) return "is sparse";
  if (tensor.layout() != at::kStrided || !tensor.has_storage()) return "has an opaque layout";
  if (tensor.is_quantized()) return "is quantized";
  if (tensor.is_meta() || tensor._is_zerotensor()) return "has no data";
  return nullptr;
}

void for_each_chunk(const at::Tensor& tensor, TakeChunk take) {
  if (tensor.numel() == 0) return;
  if (is_deferred(tensor)) return for_each_chunk(with_data(tensor), take);
  if (tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg()) {
    return in_chunks(tensor.const_data_ptr(), tensor.nbytes(), take);
  }
  const c10::NoGradGuard no_grad;
  copy_in_chunks(as_integers(tensor.detach()), take);
}

void for_each_chunk(const c10::Storage& storage, TakeChunk take) {
  if (storage.device_type() == at::kCPU && !is_deferred(storage)) {
    return in_chunks(storage.data(), storage.nbytes(), take);
  }
  for_each_chunk(flat_view_of(storage, at::kByte), take);
}

void for_each_piece(const at::Tensor& tensor, std::int64_t most_elements,
                    c10::function_ref<void(const at::Tensor&)> take) {
  if (tensor.numel() <= most_elements) return take(tensor);
  const std::int64_t rows = tensor.size(0);
  const std::int64_t together = most_elements / (tensor.numel() / rows);
  for (std::int64_t row = 0; row < rows; row += std::max<std::int64_t>(together, 1)) {
    for_each_piece(together == 0 ? tensor.select(0, row) : tensor.slice(0, row, row + together),
                   most_elements, take);
  }
}

// Summing narrow elements as int64 would first widen them all, so they are viewed as words.
void add_words(const at::Tensor& tensor, const at::Tensor& total) {
  constexpr std::int64_t word = sizeof(std::int64_t);
  constexpr std::int64_t largest_piece = 8 * largest_copy;
  if (tensor.numel() == 0) return;
  const c10::NoGradGuard no_grad;
  const at::Tensor plain =
      as_integers(view_of(tensor.storage(), tensor.scalar_type(), tensor.sizes(), tensor.strides(),
                          tensor.storage_offset()));
  for_each_piece(plain, largest_piece / plain.element_size(), [&](const at::Tensor& piece) {
    const bool is_words =
        piece.is_contiguous() && piece.storage_offset() * piece.element_size() % word == 0;
    const at::Tensor packed = is_words ? piece : piece.clone(at::MemoryFormat::Contiguous);
    const at::Tensor bytes = packed.as_strided({packed.numel()}, {1}).view(at::kByte);
    const std::int64_t in_words = bytes.numel() - bytes.numel() % word;
    if (in_words > 0) total.add_(bytes.slice(0, 0, in_words).view(at::kLong).sum());
    if (in_words < bytes.numel()) total.add_(bytes.slice(0, in_words).sum());
  });
}

}  // namespace hodcart::detail
