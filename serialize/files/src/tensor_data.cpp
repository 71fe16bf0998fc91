#include "tensor_data.hpp"

#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>
#include <c10/util/accumulate.h>

#include "io/bulk_read.hpp"

namespace hodcart::detail {
namespace {

bool is_present(c10::Device device) {
  return device.is_cpu() || device.is_meta() ||
         (at::getAccelerator() == device.type() &&
          std::max<int>(device.index(), 0) < at::accelerator::deviceCount());
}

c10::Device device_if_present(std::string_view saved_on) {
  if (saved_on == "cpu") return at::kCPU;
  const std::optional<c10::DeviceType> accelerator = at::getAccelerator();
  if (!accelerator || !saved_on.starts_with(c10::DeviceTypeName(*accelerator, true)))
    return at::kCPU;
  const c10::Device device{std::string(saved_on)};
  return is_present(device) ? device : at::kCPU;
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

void copy_in_chunks(const at::Tensor& tensor, TakeChunk take) {
  constexpr std::size_t largest_copy = 8 << 20;
  if (tensor.nbytes() <= largest_copy) {
    const at::Tensor packed = at::empty(tensor.sizes(), tensor.scalar_type()).copy_(tensor);
    return in_chunks(packed.const_data_ptr(), packed.nbytes(), take);
  }
  const std::int64_t rows = tensor.size(0);
  const std::int64_t together = largest_copy / (tensor.nbytes() / rows);
  for (std::int64_t row = 0; row < rows; row += std::max<std::int64_t>(together, 1)) {
    copy_in_chunks(together == 0 ? tensor.select(0, row) : tensor.slice(0, row, row + together),
                   take);
  }
}

}  // namespace

Loading::Loading(Input& source, const LoadOptions& options, bool outline, Scratch* scratch)
    : input(source),
      budget(source.size()),
      is_outline(outline),
      options_(options),
      scratch_(scratch) {
  if (options.device && !is_present(*options.device)) {
    fail("the device ", *options.device, " is absent");
  }
}

c10::Storage Loading::storage(std::uint64_t bytes, std::size_t alignment,
                              std::optional<std::uint32_t>* crc) {
  input.require(bytes);
  const bool maps = is_unread() || (options_.mmap && input.position() % alignment == 0);
  if (maps && input.is_file() && bytes > 0) {
    char* first = input.mapping().get() + input.position();
    input.skip(bytes);
    return borrowed_storage(first, bytes, input.mapping());
  }

  c10::Storage storage = scratch_ != nullptr ? scratch_->take(bytes) : allocate_storage(bytes);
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

c10::Storage Loading::placed(c10::Storage storage, std::string_view saved_on) const {
  if (is_outline) return storage;
  const c10::Device device = options_.device ? *options_.device : device_if_present(saved_on);
  if (device.is_cpu()) return storage;
  return flat_view_of(std::move(storage), at::kByte).to(device).storage();
}

std::uint64_t byte_count(std::int64_t count, std::size_t size) {
  std::int64_t bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, size, &bytes)) {
    fail("it is damaged: it claims ", count, " elements of ", size, " bytes");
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
  if (sizes.size() > most_dimensions) fail("a tensor has over ", most_dimensions, " dimensions");
  if (why_not_readable(sizes) != nullptr) fail("it is damaged: a tensor has the shape ", sizes);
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
  fail("a tensor of shape ", sizes, ", strides ", strides, " and offset ", offset,
       " reaches past its storage of ", storage.storage.nbytes() / c10::elementSize(storage.dtype),
       " elements");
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
  if (storage.device_type() != at::kCPU) fail("load this big-endian file to the CPU first");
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
  if (tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg()) {
    return in_chunks(tensor.const_data_ptr(), tensor.nbytes(), take);
  }
  const c10::NoGradGuard no_grad;
  copy_in_chunks(as_integers(tensor.detach()), take);
}

void for_each_chunk(const c10::Storage& storage, TakeChunk take) {
  if (storage.device_type() == at::kCPU) return in_chunks(storage.data(), storage.nbytes(), take);
  for_each_chunk(flat_view_of(storage, at::kByte), take);
}

}  // namespace hodcart::detail
