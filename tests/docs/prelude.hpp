#pragma once

// What the manual's examples take for granted.

#include <ATen/DeviceAccelerator.h>
#include <torch/data/datasets/map.h>
#include <torch/data/datasets/mnist.h>
#include <torch/data/transforms/tensor.h>
#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <hodcart/asio.hpp>
#include <hodcart/audio.hpp>
#include <hodcart/channel.hpp>
#include <hodcart/checkpoints.hpp>
#include <hodcart/file_dataset.hpp>
#include <hodcart/ipc.hpp>
#include <hodcart/params.hpp>
#include <hodcart/pickle.hpp>
#include <hodcart/tables.hpp>
#include <hodcart/tokenizer.hpp>
#include <hodcart/tokens.hpp>
#include <hodcart/vision.hpp>
#include <iostream>

extern at::Tensor x;
extern hodcart::Pool pool;
extern std::shared_ptr<torch::nn::Module> model;
extern torch::optim::Optimizer& optimizer;
extern torch::optim::LRScheduler& scheduler;

void step(const at::Tensor& inputs, const at::Tensor& labels);
void do_some_work();
std::string fetch_bytes(std::int64_t index);
