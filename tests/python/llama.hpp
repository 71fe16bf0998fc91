#pragma once

// A small Llama with Hugging Face's names. test_model_folders.py has its twin.

#include <torch/nn/module.h>

namespace testing {

class Llama : public torch::nn::Module {
 public:
  Llama() {
    Module& model = child(*this, "model");
    embedding_ = weight(model, "embed_tokens", {vocabulary, width});
    Module& layers = child(model, "layers");
    for (const char* number : {"0", "1"}) layers_.push_back(layer(child(layers, number)));
    norm_ = weight(model, "norm", {width});
    head_ = child(*this, "lm_head").register_parameter("weight", embedding_);
  }

  [[nodiscard]] at::Tensor forward(const at::Tensor& tokens) const {
    at::Tensor x = at::embedding(embedding_, tokens);
    for (const Layer& each : layers_) {
      const at::Tensor seen = normed(x, each.before_attention);
      const auto heads = [&](const at::Tensor& projection) {
        return at::linear(seen, projection).unflatten(-1, {-1, head_width}).transpose(1, 2);
      };
      const at::Tensor attended = at::scaled_dot_product_attention(
          rotated(heads(each.q)), rotated(heads(each.k)), heads(each.v), {}, 0,
          /*is_causal=*/true, {}, /*enable_gqa=*/true);
      x = x.add(at::linear(attended.transpose(1, 2).flatten(2), each.o));
      const at::Tensor fed = normed(x, each.before_mlp);
      x = x.add(at::linear(at::silu(at::linear(fed, each.gate)).mul(at::linear(fed, each.up)),
                           each.down));
    }
    return at::linear(normed(x, norm_), head_);
  }

 private:
  static constexpr std::int64_t vocabulary = 96;
  static constexpr std::int64_t width = 32;
  static constexpr std::int64_t head_width = 8;
  static constexpr std::int64_t key_width = 16;
  static constexpr std::int64_t mlp_width = 64;

  struct Layer {
    at::Tensor q, k, v, o, gate, up, down, before_attention, before_mlp;
  };

  static Module& child(Module& parent, const std::string& name) {
    return *parent.register_module(name, std::make_shared<Module>());
  }
  static at::Tensor weight(Module& parent, const std::string& name, at::IntArrayRef shape) {
    return child(parent, name).register_parameter("weight", at::zeros(shape));
  }
  static Layer layer(Module& block) {
    Module& attention = child(block, "self_attn");
    Module& mlp = child(block, "mlp");
    return {weight(attention, "q_proj", {width, width}),
            weight(attention, "k_proj", {key_width, width}),
            weight(attention, "v_proj", {key_width, width}),
            weight(attention, "o_proj", {width, width}),
            weight(mlp, "gate_proj", {mlp_width, width}),
            weight(mlp, "up_proj", {mlp_width, width}),
            weight(mlp, "down_proj", {width, mlp_width}),
            weight(block, "input_layernorm", {width}),
            weight(block, "post_attention_layernorm", {width})};
  }

  static at::Tensor normed(const at::Tensor& x, const at::Tensor& scale) {
    return at::rms_norm(x, {width}, scale, 1e-5);
  }
  static at::Tensor rotated(const at::Tensor& x) {
    const at::Tensor rates =
        at::pow(1e4, at::arange(0, head_width, 2, at::kFloat).div(-head_width));
    const at::Tensor angles = at::arange(x.size(2), at::kFloat).outer(rates).repeat({1, 2});
    const std::vector<at::Tensor> halves = x.chunk(2, -1);
    return x.mul(angles.cos()).add(at::cat({halves[1].neg(), halves[0]}, -1).mul(angles.sin()));
  }

  at::Tensor embedding_;
  std::vector<Layer> layers_;
  at::Tensor norm_;
  at::Tensor head_;
};

}  // namespace testing
