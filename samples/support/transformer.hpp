#pragma once

#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <hodcart/tokens.hpp>

namespace samples {

/// A small transformer over bytes, whose attention stays inside each document of a row.
struct Transformer : torch::nn::Module {
  static constexpr int bytes = 256;
  static constexpr int length = 64;
  static constexpr int width = 64;
  static constexpr int heads = 4;

  struct Block : torch::nn::Module {
    at::Tensor forward(at::Tensor x, const at::Tensor& mask) {
      const at::Tensor all =
          attend(first_norm(x)).unflatten(2, {3, heads, -1}).permute({2, 0, 3, 1, 4});
      x = x + merge(at::scaled_dot_product_attention(all[0], all[1], all[2], mask)
                        .transpose(1, 2)
                        .flatten(2));
      return x + narrow(widen(second_norm(x)).relu());
    }

    using Linear = torch::nn::Linear;
    using Norm = torch::nn::LayerNorm;
    Norm first_norm = register_module("first_norm", Norm(torch::nn::LayerNormOptions({width})));
    Norm second_norm = register_module("second_norm", Norm(torch::nn::LayerNormOptions({width})));
    Linear attend = register_module("attend", Linear(width, 3 * width));
    Linear merge = register_module("merge", Linear(width, width));
    Linear widen = register_module("widen", Linear(width, 4 * width));
    Linear narrow = register_module("narrow", Linear(4 * width, width));
  };

  /// Scores for the byte after each one.
  at::Tensor forward(const at::Tensor& tokens, const at::Tensor& positions,
                     const at::Tensor& segments) {
    const at::Tensor mask = hodcart::attention_mask(segments);
    return output(
        second->forward(first->forward(of_token(tokens) + of_position(positions), mask), mask));
  }

  at::Tensor summed_loss(const hodcart::Batch& batch) {
    const at::Tensor scores = forward(batch["tokens"], batch["positions"], batch["segments"]);
    return at::cross_entropy_loss(scores.flatten(0, 1), batch["targets"].flatten(), {},
                                  at::Reduction::Sum);
  }

  torch::nn::Embedding of_token = register_module("of_token", torch::nn::Embedding(bytes, width));
  torch::nn::Embedding of_position =
      register_module("of_position", torch::nn::Embedding(length, width));
  std::shared_ptr<Block> first = register_module("first", std::make_shared<Block>());
  std::shared_ptr<Block> second = register_module("second", std::make_shared<Block>());
  torch::nn::Linear output = register_module("output", torch::nn::Linear(width, bytes));
};

}  // namespace samples
