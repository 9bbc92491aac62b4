"""Weights that libraries load, and tensors that pass to other processes."""

import collections
import io
import os
import pickle
import subprocess
import sys

import joblib
import pytest
import safetensors.torch
import torch
import transformers

Sample = collections.namedtuple("Sample", "x best dtype shape weight sparse")


@pytest.fixture
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=999, tie_word_embeddings=True, **sizes))


def same_weights(first, second, dtype=torch.float32):
    wanted = second.state_dict()
    return all(torch.equal(x, wanted[name].to(dtype)) for name, x in first.state_dict().items())


def test_safetensors_reads_every_dtype_whole_and_in_slices(tmp_path):
    dtypes = [torch.bool, torch.uint8, torch.int16, torch.bfloat16, torch.float64, torch.float8_e4m3fn]
    tensors = {str(dtype): torch.arange(15).view(5, 3).to(dtype) for dtype in dtypes}
    tensors |= {"none": torch.ones(0, 2), "one": torch.tensor(2.5)}
    safetensors.torch.save_file(tensors, tmp_path / "file")
    with safetensors.safe_open(tmp_path / "file", "pt") as file:
        for name, wanted in tensors.items():
            x = file.get_tensor(name)
            assert (x.dtype, x.shape, x.tolist()) == (wanted.dtype, wanted.shape, wanted.tolist())
            assert x.dim() == 0 or file.get_slice(name)[1:, :2].tolist() == wanted[1:, :2].tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("form", ["safetensors", "shards", "bin"])
def test_a_loaded_model_does_not_depend_on_its_files(form, dtype, model, tmp_path):
    model.save_pretrained(tmp_path, max_shard_size="2KB" if form == "shards" else "1GB")
    if form == "bin":
        (tmp_path / "model.safetensors").unlink()
        torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    before = len(os.listdir("/proc/self/fd"))
    loaded = type(model).from_pretrained(tmp_path, dtype=dtype)
    assert len(os.listdir("/proc/self/fd")) <= before
    for path in tmp_path.iterdir():
        path.write_bytes(b"\xff" * 999)
    assert same_weights(loaded, model, dtype) and loaded.lm_head.weight is loaded.model.embed_tokens.weight


def test_a_model_is_saved_over_the_file_that_it_came_from(model, tmp_path):
    model.save_pretrained(tmp_path)
    loaded = type(model).from_pretrained(tmp_path)
    with torch.no_grad():
        loaded.lm_head.weight.add_(1)
    loaded.save_pretrained(tmp_path)
    assert same_weights(type(model).from_pretrained(tmp_path), loaded) and not same_weights(loaded, model)


TRAINING = """
import lightning, torch, transformers
from lightning.fabric.utilities.load import _lazy_load, _materialize_tensors

class Regression(lightning.LightningModule):
    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(3, 1, dtype=dtype)

    def training_step(self, batch):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

trainer = lightning.Trainer(max_epochs=1, logger=False, enable_checkpointing=False, accelerator="cpu")
trainer.fit(regression := Regression(), torch.utils.data.DataLoader(torch.ones(2, 3)))
trainer.save_checkpoint("run.ckpt")
state = _materialize_tensors(_lazy_load("run.ckpt"))["state_dict"]
assert torch.equal(state["layer.weight"], regression.layer.weight)

model = transformers.LlamaForCausalLM.from_pretrained(".")
arguments = transformers.TrainingArguments(".", max_steps=1, report_to=[], use_cpu=True)
transformers.Trainer(model, arguments, train_dataset=[{"input_ids": [1, 2], "labels": [1, 2]}]).train()
"""
READING = """
import sys, rtensor
run, optimizer, rng = map(rtensor.load, ["run.ckpt", "checkpoint-1/optimizer.pt", "checkpoint-1/rng_state.pth"])
assert run["hyper_parameters"]["dtype"] is rtensor.float32 and "torch" not in sys.modules
assert optimizer["state"][0]["step"] == 1 and rtensor.Generator().set_state(rng["cpu"])
"""


def test_the_trainers_checkpoints_open_lazily_and_in_rtensor_alone(model, tmp_path):
    model.save_pretrained(tmp_path)
    paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    for code in (TRAINING, READING):  # Lightning patches `torch`, so it gets a process of its own
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | paths, check=True)


def sample(index):
    x = torch.arange(4.0) + index
    return Sample(x, x.max(0), x.dtype, x.shape, torch.nn.Parameter(x.clone()), x.to_sparse())


class Samples(torch.utils.data.Dataset):
    def __init__(self):
        self.activation, self.generator = torch.nn.functional.gelu, torch.Generator()

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return sample(index)


def facts(item):
    x, best, dtype, shape, weight, sparse = item
    return x.tolist(), type(best), best.values.item(), dtype, type(shape), type(weight), sparse.to_dense().tolist()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_hand_over_any_sample(method):
    options = {"batch_size": None, "collate_fn": list, "num_workers": 1, "multiprocessing_context": method}
    assert [facts(item) for item in torch.utils.data.DataLoader(Samples(), **options)] == [
        facts(sample(index)) for index in range(3)
    ]


def test_joblib_keeps_a_model_and_names_only_torch(model):
    joblib.dump([model, sample(1)], file := io.BytesIO())
    assert b"rtensor" not in file.getvalue()
    twin, item = joblib.load(io.BytesIO(file.getvalue()))
    assert same_weights(twin, model) and twin.lm_head.weight is twin.model.embed_tokens.weight
    assert facts(item) == facts(sample(1))


def test_a_pickle_holds_only_the_elements_on_show_and_what_pytorchs_form_cannot():
    assert len(pickle.dumps(torch.nn.Parameter(torch.ones(99999)[:2]))) < 999
    x, named = torch.ones(2), torch.ones(2, names=["n"])
    x.me = x
    x, named = pickle.loads(pickle.dumps([x, named]))
    assert x.me is x and named.names == ("n",)
