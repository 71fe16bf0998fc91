#pragma once

#include <ATen/ATen.h>
#include <torch/nn/module.h>

#include <fstream>
#include <hodcart/packed.hpp>
#include <hodcart/params.hpp>
#include <nlohmann/json.hpp>

namespace samples {

/// GPT-2, with the names and shapes that Hugging Face's folders have. It has no dropout.
class Gpt2 : public torch::nn::Module {
 public:
  explicit Gpt2(const std::filesystem::path& folder) {
    std::ifstream file(folder / "config.json");
    if (!file) throw hodcart::Error("cannot read " + (folder / "config.json").string());
    const auto config = nlohmann::json::parse(file);
    if (config.value("model_type", "") != "gpt2" ||
        config.value("activation_function", "gelu_new") != "gelu_new" ||
        !config.value("tie_word_embeddings", true) || !config.value("scale_attn_weights", true) ||
        config.value("scale_attn_by_inverse_layer_idx", false)) {
      throw hodcart::Error("this sample has only GPT-2's architecture, such as distilgpt2's");
    }
    heads_ = config.at("n_head");
    epsilon_ = config.value("layer_norm_epsilon", 1e-5);
    const std::int64_t width = config.at("n_embd");
    words_ = weights(*this, "wte", {config.at("vocab_size"), width}, /*has_bias=*/false).weight;
    places_ = weights(*this, "wpe", {config.at("n_positions"), width}, /*has_bias=*/false).weight;
    Module& list = child(*this, "h");
    for (int i = 0; i < config.at("n_layer"); ++i) {
      Module& block = child(list, std::to_string(i));
      Module& attention = child(block, "attn");
      Module& mlp = child(block, "mlp");
      blocks_.push_back(
          {weights(block, "ln_1", {width}), weights(attention, "c_attn", {width, 3 * width}),
           weights(attention, "c_proj", {width, width}), weights(block, "ln_2", {width}),
           weights(mlp, "c_fc", {width, 4 * width}), weights(mlp, "c_proj", {4 * width, width})});
    }
    last_norm_ = weights(*this, "ln_f", {width});
    // Some folders also store the causal mask, and the tied weights a second time.
    hodcart::load_params(
        *this, folder,
        {.strip_prefix = "transformer.", .rename = [](std::string name) {
           const bool is_mask = name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
           return is_mask || name == "lm_head.weight" ? std::string() : std::move(name);
         }});
  }

  [[nodiscard]] std::int64_t longest() const { return places_.size(0); }

  /// What the model knows after each token of packed rows. Attention stays inside each document.
  [[nodiscard]] at::Tensor states(const at::Tensor& tokens, const at::Tensor& positions,
                                  const at::Tensor& segments) const {
    const at::Tensor mask = hodcart::attention_mask(segments);
    at::Tensor x = at::embedding(words_, tokens) + at::embedding(places_, positions);
    for (const Block& block : blocks_) {
      const at::Tensor all = block.attend(normed(x, block.first_norm))
                                 .unflatten(2, {3, heads_, -1})
                                 .permute({2, 0, 3, 1, 4});
      const at::Tensor seen = at::scaled_dot_product_attention(all[0], all[1], all[2], mask);
      x = x + block.merge(seen.transpose(1, 2).flatten(2));
      x = x + block.narrow(at::gelu(block.widen(normed(x, block.second_norm)), "tanh"));
    }
    return normed(x, last_norm_);
  }

  [[nodiscard]] at::Tensor logits(const at::Tensor& states) const {
    return at::linear(states, words_);
  }

 private:
  struct Weights {
    at::Tensor operator()(const at::Tensor& x) const { return x.matmul(weight) + bias; }

    at::Tensor weight;
    at::Tensor bias;
  };
  struct Block {
    Weights first_norm, attend, merge, second_norm, widen, narrow;
  };

  static Module& child(Module& parent, const std::string& name) {
    return *parent.register_module(name, std::make_shared<Module>());
  }
  static Weights weights(Module& parent, const std::string& name,
                         const std::vector<std::int64_t>& shape, bool has_bias = true) {
    Module& own = child(parent, name);
    return {own.register_parameter("weight", at::empty(shape)),
            has_bias ? own.register_parameter("bias", at::empty({shape.back()})) : at::Tensor()};
  }
  [[nodiscard]] at::Tensor normed(const at::Tensor& x, const Weights& norm) const {
    return at::layer_norm(x, {x.size(-1)}, norm.weight, norm.bias, epsilon_);
  }

  std::int64_t heads_ = 0;
  double epsilon_ = 0;
  at::Tensor words_;
  at::Tensor places_;
  std::vector<Block> blocks_;
  Weights last_norm_;
};

}  // namespace samples
