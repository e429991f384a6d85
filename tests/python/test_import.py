"""`init.weights` reads what PyTorch and Transformers write."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import hugging_face as hf
from runs import assert_mentions, last, layer, linear, normal, write_config

INDEX = "model.safetensors.index.json"
EIGHT_BITS = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]


def imported(ramet, source) -> dict:
    shutil.rmtree(ramet.folder / "run", ignore_errors=True)
    ramet("train", "net.json", "--set", f"init.weights={source}", "--set", "train.steps=0")
    ramet("export", "run", "-o", "imported.safetensors")
    return load_file(ramet.folder / "imported.safetensors")


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16, *EIGHT_BITS], ids=str)
def test_every_float_type_loads_exactly(ramet, tmp_path, dtype):
    if dtype in EIGHT_BITS:
        every_code = torch.arange(256, dtype=torch.uint8).view(dtype).float()
        values = every_code.nan_to_num(0, 0, 0).reshape(4, 64)
    else:
        values = torch.from_numpy(normal(4, 64))
    save_file({"0.weight": values.to(dtype)}, tmp_path / "start.safetensors")
    write_config(tmp_path, [linear(4, bias=False)], normal(8, 64))
    assert_same(imported(ramet, "start.safetensors"), {"0.weight": values.to(dtype).float()})


def test_names_from_wrapped_models_and_old_batch_norms_load(ramet, tmp_path):
    state = torch.nn.Sequential(torch.nn.Linear(6, 3), torch.nn.BatchNorm1d(3)).state_dict()
    stored = {
        f"_orig_mod.module.{name}": tensor for name, tensor in state.items() if "num_batches" not in name
    }
    save_file(stored, tmp_path / "start.safetensors")
    write_config(tmp_path, [linear(3), layer("batch_norm")])
    assert_same(imported(ramet, "start.safetensors"), state)


def test_gpt2_as_it_was_published_loads(ramet, tmp_path):
    model = hf.save_model(tmp_path / "base", "gpt2")
    masks = {"h.0.attn.bias": torch.ones(1, 1, 48, 48).tril(), "h.1.attn.masked_bias": torch.tensor(-1e4)}
    save_file(model.transformer.state_dict() | masks, tmp_path / "base" / "model.safetensors")
    hf.write_tuning_config(tmp_path)
    assert_same(imported(ramet, "base"), model.state_dict())


@pytest.fixture
def sharded(tmp_path):
    model = hf.save_model(tmp_path / "base", "llama")
    (tmp_path / "base" / "model.safetensors").unlink()
    model.save_pretrained(tmp_path / "base", max_shard_size="20KB")
    assert len(list((tmp_path / "base").glob("*.safetensors"))) > 2
    hf.write_tuning_config(tmp_path)
    return model


def test_shards_load_from_a_folder_an_index_and_the_hubs_cache(ramet, tmp_path, sharded):
    (tmp_path / "snapshot").mkdir()
    for file in (tmp_path / "base").iterdir():
        (tmp_path / "snapshot" / file.name).symlink_to(f"../base/{file.name}")
    for source in ["base", f"base/{INDEX}", "snapshot"]:
        assert_same(imported(ramet, source), sharded.state_dict())


def test_shards_load_from_a_cache_whose_models_share_their_blobs(ramet, tmp_path, sharded):
    hub = tmp_path / "hub"
    blobs, snapshot = hub / "models--a--b" / "blobs", hub / "models--a--b" / "snapshots" / "1"
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    for number, file in enumerate(sorted((tmp_path / "base").iterdir()), 10):
        (snapshot / file.name).symlink_to(f"../../blobs/{number}ff")
        if file.suffix == ".safetensors":
            (hub / "blobs" / str(number)).mkdir(parents=True)
            (blobs / f"{number}ff").symlink_to(f"../../blobs/{number}/{number}ff")
        shutil.copy(file, blobs / f"{number}ff")
    assert len(list(hub.glob("blobs/*/*"))) > 2
    assert_same(imported(ramet, snapshot), sharded.state_dict())


def test_an_index_stays_in_its_folder_and_tells_the_truth(ramet, tmp_path, sharded):
    index = tmp_path / "base" / INDEX
    places = json.loads(index.read_text())["weight_map"]
    outside = shutil.copy(tmp_path / "base" / places["lm_head.weight"], tmp_path / "outside.safetensors")
    (tmp_path / "base" / "link.safetensors").symlink_to(outside)
    for file, problem in [
        ("../outside.safetensors", "own folder"),
        (str(outside), "own folder"),
        ("link.safetensors", "out of the index's folder"),
        ("gone.safetensors", "gone.safetensors"),
        (places["model.embed_tokens.weight"], "does not hold"),
    ]:
        hf.edit_json(index, weight_map=places | {"lm_head.weight": file})
        assert_mentions(ramet("check", "net.json", status=2).stderr, problem)


def test_a_pickle_is_refused_with_how_to_convert_it(ramet, tmp_path):
    model = hf.save_model(tmp_path / "base", "gpt2")
    (tmp_path / "base" / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "base" / "pytorch_model.bin")
    hf.write_tuning_config(tmp_path)
    assert_mentions(ramet("check", "net.json", status=2).stderr, "pickle", "save_pretrained")
    refusal = ramet("check", "net.json", "--set", "init.weights=base/pytorch_model.bin", status=2)
    assert_mentions(refusal.stderr, "pickle", "save_file")


def test_an_export_takes_the_average_or_the_trained_weights(ramet, tmp_path):
    write_config(tmp_path, ema={"decay": 0.9})
    ramet("train", "net.json")
    average, trained = (load_file(last(tmp_path / "run", f"{name}.safetensors")) for name in ["ema", "model"])
    assert not average["0.weight"].equal(trained["0.weight"])
    for choice, expected in [([], average), (["--weights", "ema"], average), (["--weights", "raw"], trained)]:
        ramet("export", "run", "-o", "out.safetensors", *choice)
        assert_same(load_file(tmp_path / "out.safetensors"), expected)
    ramet("train", "net.json", "--set", "ema=null", "--output", "plain")
    assert_mentions(ramet("export", "plain", "-o", "out", "--weights", "ema", status=2).stderr, "no average")
