#include <istream>
#include <ostream>

#include "tensor_data.hpp"

namespace hodcart {

at::Tensor read_raw(std::istream& in, const at::Tensor& like) {
  const char* why_not = detail::why_not_dense(like);
  if (why_not != nullptr)
    detail::fail_unsupported("cannot read raw elements like a tensor that ", why_not);
  const auto bytes = static_cast<std::streamsize>(like.nbytes());
  c10::Storage storage = detail::allocate_storage(bytes);
  if (in.read(static_cast<char*>(storage.mutable_data()), bytes).gcount() != bytes) {
    detail::fail_damaged("a ", detail::dtype_name(like.scalar_type()), " tensor of shape ",
                         like.sizes(), " needs ", bytes, " bytes, but the stream gave only ",
                         in.gcount());
  }
  return detail::contiguous_view_of(std::move(storage), like.scalar_type(), like.sizes())
      .to(like.device());
}

void write_raw(std::ostream& out, const at::Tensor& tensor) {
  const char* why_not = detail::why_not_dense(tensor);
  if (why_not != nullptr)
    detail::fail_unsupported("cannot write the raw elements of a tensor that ", why_not);
  detail::for_each_chunk(
      tensor, [&](std::string_view chunk) { out.write(chunk.data(), std::ssize(chunk)); });
  if (!out.flush())
    detail::fail_system("the stream refused the tensor's ", tensor.nbytes(), " bytes");
}

}  // namespace hodcart
