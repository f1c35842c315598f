"""Small programs on real frameworks, for `run`. Each is seeded, and prints what it has computed."""

TRANSFORMERS = """\
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
config = LlamaConfig(hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4, vocab_size=999)
model = AutoModelForCausalLM.from_config(config).to(device)
prompt = torch.tensor([[1, 2, 3]], device=device)
print(model.generate(prompt, max_new_tokens=8, do_sample=False, pad_token_id=0).tolist())
"""
LIGHTNING = """\
import sys
import threading

import lightning
import torch
from torch import nn


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 30 * 30, 1))

    def training_step(self, batch, _):
        return self.net(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    lightning.seed_everything(0)
    workers = {"num_workers": 2, "multiprocessing_context": sys.argv[1]} if sys.argv[1:] else {}
    data = torch.utils.data.DataLoader(torch.rand(16, 3, 32, 32), 8, shuffle=True, **workers)
    model = Model()
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_steps=2, **options).fit(model, data)
    print(round(model.net[3].bias.item(), 5))
    # If the exit cuts one off as it gives up its semaphores, Python warns of a leak.
    for feeder in [each for each in threading.enumerate() if each.name == "QueueFeederThread"]:
        feeder.join(30)
"""
JAX = """\
import os

os.environ["JAX_ENABLE_X64"] = "1"
import jax

print(repr(jax.jit(jax.grad(lambda x: jax.numpy.sin(x).sum()))(jax.random.normal(jax.random.key(0), 3))))
"""
KERAS = """\
import os, random

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
import numpy
import tensorflow as tf

random.seed(0), numpy.random.seed(0), tf.random.set_seed(0)
model = tf.keras.Sequential([tf.keras.layers.Dense(4), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse")
print(model.fit(numpy.random.rand(8, 2), numpy.random.rand(8), verbose=0).history)
"""
