"""hf:// paths, against a hub of the test's own. huggingface_hub judges the cache."""

import json
import os
import pty
import shutil
import signal
import subprocess
import threading

import huggingface_hub
import pytest
from huggingface_hub.utils import WeakFileLock

from conftest import BUILD, TIMEOUT_SECONDS, environment
from hugging_face import assert_close, logits, our_outputs, save_model, write_tuning_config
from mock_hub import entry_of
from runs import assert_mentions, last

NAME = "org/tiny"
MODEL = f"hf://{NAME}"
WEIGHTS = "model.safetensors"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return folder, save_model(folder, "llama", max_position_embeddings=20)


@pytest.fixture
def commit(hub, saved, tmp_path):
    """Of the model, on the hub. net.json takes it from there."""
    write_tuning_config(tmp_path, model={"type": "pretrained", "path": MODEL})
    return hub.publish(NAME, saved[0])


def fetch(ramet, model=MODEL, status=0, **variables) -> str:
    return ramet("inspect", model, status=status, env=environment(**variables)).stderr


def start(ramet, *arguments, **options) -> subprocess.Popen:
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen(ramet.command(*arguments), cwd=ramet.folder, **options)


def snapshot(hub, commit):
    return hub.folder(NAME) / "snapshots" / commit


def assert_is_whole(hub, commit) -> None:
    for name, content in hub.commits[commit].items():
        assert (snapshot(hub, commit) / name).read_bytes() == content
    assert not list(hub.home.rglob("*.incomplete"))


def their_download(hub, **options):
    return huggingface_hub.snapshot_download(
        NAME, endpoint=hub.url, cache_dir=hub.home / "hub", token=False, **options
    )


def test_a_run_takes_only_the_files_that_it_needs(ramet, hub, saved, commit):
    wanted = ["README.md", "LICENSE.txt", "modules.json", "1_Pooling/config.json", "preprocessor_config.json"]
    wanted += ["additional_chat_templates/tool use.jinja"]
    unwanted = ["pytorch_model.bin", "onnx/model.onnx", "onnx/config.json", "demo.mp4", "tokenization_x.py"]
    unwanted += ["consolidated.safetensors", "adapter_config.json", "LICENSES/other.txt"]
    hub.publish(NAME, saved[0], more={name: json.dumps(name).encode() for name in wanted + unwanted})
    small = sorted({*hub.commits[commit], *(name.replace(" ", "%20") for name in wanted)} - {WEIGHTS})

    assert_mentions(ramet("check", "net.json").stderr, "are not downloaded yet")
    assert hub.downloads() == small
    assert_mentions(ramet("train", "net.json").stderr, "Downloading 1 file (", f"of {MODEL}")
    assert hub.downloads() == [WEIGHTS]
    assert_close(our_outputs(ramet), logits(saved[1]))
    assert_close(our_outputs(ramet, MODEL), logits(saved[1]))
    assert len(hub.requests) == 1  # For the commit of `main`.


def test_shards_and_a_revision(ramet, hub, saved, commit, tmp_path):
    other = save_model(tmp_path / "other", "gpt2", n_positions=20)
    (tmp_path / "other" / WEIGHTS).unlink()
    other.save_pretrained(tmp_path / "other", max_shard_size="20KB")
    sharded = hub.publish(NAME, tmp_path / "other", "refs/pr/1", {"unused.safetensors": b"x"})
    assert_close(our_outputs(ramet, f"{MODEL}@refs/pr/1"), logits(other))
    assert hub.downloads() == sorted(set(hub.commits[sharded]) - {"unused.safetensors"})
    assert (hub.folder(NAME) / "refs/refs/pr/1").read_text() == sharded
    assert_close(our_outputs(ramet, f"{MODEL}@{commit}"), logits(saved[1]))


def test_weights_a_tokenizer_and_a_teacher_may_each_come_from_the_hub(ramet, hub, commit, tmp_path):
    (tmp_path / "text.txt").write_text("the count of the index " * 20)
    small = {"type": "gpt2", "n_layer": 1, "n_head": 1, "n_embd": 4, "n_positions": 8}
    data = {"type": "text", "train": "text.txt", "context": 8}
    write_tuning_config(tmp_path, model=small, data=data | {"tokenizer": MODEL})
    ramet("train", "net.json", "-o", "own")
    assert WEIGHTS not in hub.downloads()

    write_tuning_config(tmp_path, model=small, data=data, task={"type": "distill", "teacher": MODEL})
    ramet("train", "net.json", "--set", "train.steps=1", "-o", "taught")
    config = json.loads((tmp_path / "taught/config.json").read_text())
    assert config["task"]["teacher"] == config["data"]["tokenizer"] == f"{MODEL}@{commit}"

    write_tuning_config(tmp_path, model={"type": "pretrained", "path": MODEL}, data=data)
    ramet("train", "net.json", "-o", "pretrained")
    model = json.loads((tmp_path / "pretrained/config.json").read_text())["model"]
    write_tuning_config(tmp_path, model=model, data=data, init={"weights": MODEL})
    assert "warning" not in ramet("train", "net.json").stderr
    for name in (WEIGHTS, "tokenizer.json"):
        assert last(tmp_path / "run", name).read_bytes() == last(tmp_path / "pretrained", name).read_bytes()


def test_a_run_keeps_its_commit_when_the_branch_moves(ramet, hub, commit, tmp_path):
    steps = ["--set", "train.steps=2"]
    ramet("train", "net.json", *steps, "--stop-after=1")
    save_model(tmp_path / "other", "gpt2")
    hub.publish(NAME, tmp_path / "other")
    fetch(ramet)
    hub.requests.clear()

    assert_mentions(ramet("train", "net.json", *steps, "--resume").stderr, f"resuming with {MODEL}@{commit}")
    assert json.loads((tmp_path / "run/config.json").read_text())["init"]["weights"] == f"{MODEL}@{commit}"
    assert not hub.requests
    shutil.rmtree(hub.home)
    ramet("train", "run/config.json", "-o", "again")
    assert last(tmp_path / "again").read_bytes() == last(tmp_path / "run").read_bytes()


def test_a_run_needs_neither_the_hub_nor_the_cache(ramet, hub, commit, tmp_path):
    (tmp_path / "text.txt").write_text("the count of the index " * 40)
    data = {"type": "text", "train": "text.txt", "context": 8, "validation": 0.2}
    write_tuning_config(tmp_path, model={"type": "pretrained", "path": MODEL}, data=data)
    ramet("train", "net.json")
    shutil.rmtree(hub.home)
    hub.requests.clear()
    ramet("train", "run/config.json", "--resume", "--set", "train.steps=1")
    ramet("eval", "run")
    ramet("generate", "run", "--prompt", "the", "--max-tokens", 2)
    ramet("export", "run", "--format", "hf", "-o", "out")
    assert not hub.requests
    assert not hub.home.exists()


def test_huggingface_hub_takes_our_cache_for_its_own(ramet, hub, commit, tmp_path):
    fetch(ramet)
    report = huggingface_hub.scan_cache_dir(hub.home / "hub")
    assert not report.warnings
    assert {ref: found.commit_hash for repo in report.repos for ref, found in repo.refs.items()} == {
        "main": commit
    }
    hub.requests.clear()
    assert their_download(hub, local_files_only=True) == their_download(hub) == str(snapshot(hub, commit))
    assert hub.downloads() == []

    def layout():
        files = (path for path in hub.folder(NAME).rglob("*") if path.is_file())
        return {
            path: path.readlink()
            if path.is_symlink()
            else json.loads(path.read_text())
            if path.parent.name == "trees"
            else path.read_bytes()
            for path in files
        }

    ours = layout()
    (hub.home / "hub").rename(tmp_path / "ours")
    other = hub.home / "other"
    huggingface_hub.snapshot_download(NAME, endpoint=hub.url, cache_dir=other, token=False)
    other.rename(hub.home / "hub")
    assert layout() == ours


@pytest.mark.parametrize("has_listing", [True, False])
def test_we_take_the_cache_of_huggingface_hub(ramet, hub, commit, has_listing):
    their_download(hub)
    if not has_listing:
        shutil.rmtree(hub.folder(NAME) / "trees")
    hub.requests.clear()
    assert fetch(ramet, HF_HUB_OFFLINE=1) == ""
    assert not hub.requests
    assert fetch(ramet) == ""
    assert hub.downloads() == []


def test_the_cache_is_where_the_variables_say(ramet, hub, commit, tmp_path, monkeypatch):
    fetch(ramet, HF_HUB_CACHE="~/a", HOME=tmp_path)
    monkeypatch.delenv("HF_HOME")
    fetch(ramet, XDG_CACHE_HOME=tmp_path / "b")
    fetch(ramet, XDG_CACHE_HOME="", HOME=tmp_path / "c")
    for folder in ("a", "b/huggingface/hub", "c/.cache/huggingface/hub"):
        assert (tmp_path / folder / hub.folder(NAME).name / "refs/main").read_text() == commit


def test_a_cache_on_a_file_system_without_links(ramet, hub, commit):
    fetch(ramet, LD_PRELOAD=BUILD / "tests/lib/libno_symlinks.so", ASAN_OPTIONS="verify_asan_link_order=0")
    assert not any(path.is_symlink() for path in hub.home.rglob("*"))
    assert_is_whole(hub, commit)
    assert fetch(ramet) == ""


def test_a_cached_model_works_while_the_hub_is_down(ramet, hub, saved, commit):
    assert_mentions(
        fetch(ramet, status=2, HF_HUB_OFFLINE="true"), MODEL, "HF_HUB_OFFLINE", "does not have it"
    )
    ramet("check", "net.json")
    assert_mentions(fetch(ramet, status=2, HF_HUB_OFFLINE=1), f"lacks {WEIGHTS}")
    fetch(ramet)
    # A later commit that has come only in part does not take the place of a whole one.
    hub.publish(NAME, saved[0], more={WEIGHTS: b"other"})
    ramet("check", "net.json")
    for intercept in (lambda _: True, lambda handler: handler.answer(200, b"<html>Log in</html>") or True):
        hub.intercept = intercept
        assert_mentions(fetch(ramet), f"warning: {MODEL}: using the copy in the cache", hub.url)
        assert_mentions(fetch(ramet, "hf://org/other", status=2), "hf://org/other", hub.url)
    assert_close(our_outputs(ramet, MODEL), logits(saved[1]))


def test_a_download_goes_on_after_each_break(ramet, hub, commit):
    hub.most_bytes = 20_000
    fetch(ramet)
    assert_is_whole(hub, commit)
    starts = range(20_000, len(hub.commits[commit][WEIGHTS]), 20_000)
    ranges = [request.headers.get("Range") for request in hub.requests if request.server == "storage"]
    assert ranges == [None, *(f"bytes={start}-" for start in starts)]


def stall_weights(hub, commit, resumed: threading.Event) -> threading.Event:
    """The first request for the weights gets half of them, and the rest once `resumed` is set."""
    content = hub.commits[commit][WEIGHTS]
    stalled = threading.Event()

    def intercept(handler):
        if handler.server.role != "storage" or stalled.is_set():
            return False
        handler.answer(200, content, len(content) // 2)
        stalled.set()
        resumed.wait(TIMEOUT_SECONDS)
        handler.wfile.write(content[len(content) // 2 :])
        return True

    hub.intercept = intercept
    return stalled


def partial_file(hub, commit):
    return (
        hub.folder(NAME)
        / "blobs"
        / f"{entry_of(WEIGHTS, hub.commits[commit][WEIGHTS])['lfs']['oid']}.incomplete"
    )


def test_ctrl_c_ends_a_download_with_a_bar_and_the_next_command_goes_on(ramet, hub, commit):
    resumed = threading.Event()
    stalled = stall_weights(hub, commit, resumed)
    screen, terminal = pty.openpty()
    process = start(ramet, "train", "net.json", stderr=terminal, env=environment(TERM="xterm"))
    assert stalled.wait(TIMEOUT_SECONDS)
    shown = b""
    while b"] " not in shown.partition(b"Downloading 1 file")[2].partition(b"[====")[2]:
        shown += os.read(screen, 1000)
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGINT
    resumed.set()
    os.close(screen)
    os.close(terminal)
    assert not (snapshot(hub, commit) / WEIGHTS).exists()
    size = partial_file(hub, commit).stat().st_size
    ramet("train", "net.json")
    assert hub.requests[-1].headers["Range"] == f"bytes={size}-"
    assert_is_whole(hub, commit)


@pytest.mark.parametrize("left", ["a wrong start", "too much", "a start, and no ranges", "a cut blob"])
def test_what_was_left_in_the_cache_does_no_harm(ramet, hub, commit, left):
    content = hub.commits[commit][WEIGHTS]
    partial = partial_file(hub, commit)
    partial.parent.mkdir(parents=True)
    if left == "a cut blob":
        fetch(ramet)
        partial = partial.with_suffix("")
    partial.write_bytes({"a wrong start": b"?" * 100, "too much": content + b"?"}.get(left, content[:100]))
    hub.takes_ranges = "no ranges" not in left
    fetch(ramet)
    assert_is_whole(hub, commit)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (WEIGHTS, lambda content: content[:-4] + b"????", "without the hash"),
        ("config.json", lambda content: content.replace(b"24", b"42"), "without the hash"),
        (WEIGHTS, lambda content: content + b"?", "other bytes"),
        (WEIGHTS, lambda content: content[:-1], "ended it early"),
    ],
)
def test_a_wrong_file_never_passes(ramet, hub, commit, name, change, message):
    wrong = change(hub.commits[commit][name])
    hub.intercept = lambda handler: handler.path.endswith(f"/{name}") and (handler.answer(200, wrong) or True)
    assert_mentions(fetch(ramet, status=2), MODEL, f"{name} did not download", message)
    assert not (snapshot(hub, commit) / name).exists()
    hub.intercept = None
    fetch(ramet)
    assert_is_whole(hub, commit)


def test_processes_share_one_download(ramet, hub, commit):
    resumed = threading.Event()
    stalled = stall_weights(hub, commit, resumed)
    first = start(ramet, "inspect", MODEL)
    assert stalled.wait(TIMEOUT_SECONDS)
    second = start(ramet, "inspect", MODEL)
    assert any("Waiting for another process" in line for line in second.stderr)
    lock = (
        hub.home / "hub/.locks" / hub.folder(NAME).name / partial_file(hub, commit).with_suffix(".lock").name
    )
    with pytest.raises(TimeoutError), WeakFileLock(lock, timeout=0.01):
        pass
    resumed.set()
    for process in (first, second):
        process.communicate(timeout=TIMEOUT_SECONDS)
        assert process.returncode == 0
    assert hub.downloads() == sorted(hub.commits[commit])
    assert_is_whole(hub, commit)


def test_the_token_goes_only_to_the_hub(ramet, hub, commit, tmp_path):
    hub.access = "private"
    hub.link_host = hub.storage_url
    hub.home.mkdir()
    (hub.home / "token").write_text(f"\ufeff{hub.token}\r\n")
    done = ramet("train", "net.json")
    for request in hub.requests:
        assert request.headers.get("Authorization") == (
            f"Bearer {hub.token}" if request.server == "hub" else None
        )
    assert [request.path.split("/")[-1] for request in hub.requests if request.server == "storage"] == [
        WEIGHTS
    ]
    (hub.home / "token").unlink()
    assert hub.token not in done.stdout + done.stderr
    assert not any(hub.token.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    hub.intercept = lambda handler: (
        handler.answer(400, X_Error_Message=handler.headers["Authorization"]) or True
    )
    assert_mentions(fetch(ramet, "hf://org/other", status=2, HF_TOKEN=hub.token), "400: Bearer ***")
    for variables in (
        {"HF_TOKEN": "secret\nX-More: 1"},
        {"HF_ENDPOINT": hub.url.replace("//", "//me:secret@")},
    ):
        assert "secret" not in fetch(ramet, "hf://org/other", status=2, **variables)


def test_a_model_that_is_not_to_be_had_says_what_to_do(ramet, hub, saved, commit, tmp_path):
    assert_mentions(fetch(ramet, "hf://org/typo", status=2), "no such model, or it is private", "HF_TOKEN")
    assert_mentions(fetch(ramet, f"{MODEL}@v9", status=2), 'no branch, tag or commit "v9"')
    hub.access = "gated"
    assert_mentions(
        ramet("check", "net.json", status=2).stderr, "net.json:1: model.path", f"terms at {hub.url}/{NAME}"
    )
    assert_mentions(fetch(ramet, status=2, HF_TOKEN="hf_other"), "gated", "the token in HF_TOKEN")
    fetch(ramet, HF_TOKEN=hub.token)

    hub.publish("org/masked", saved[0], more={"masked": b""})
    hub.extra_entries = [entry_of("x.bin", b"") | {"lfs": {"oid": "*" * 64}}]
    assert_mentions(fetch(ramet, "hf://org/masked", status=2), "gated", "set HF_TOKEN")
    hub.access, hub.extra_entries = "public", []
    hub.publish("org/pickle", tmp_path / "none", more={"config.json": b"{}", "pytorch_model.bin": b"?"})
    assert_mentions(fetch(ramet, "hf://org/pickle", status=2), "only pytorch_model.bin", "safetensors")
    assert "pytorch_model.bin" not in hub.downloads()
    hub.intercept = lambda handler: handler.answer(401) or True
    assert_mentions(
        fetch(ramet, "hf://org/any", status=2, HF_TOKEN="hf_old"), "HF_TOKEN is wrong or has expired"
    )


def test_a_bad_address_asks_nothing(ramet, hub, commit):
    for rest in ("", "a/b/c", "../b", "a--b/c", "a/b@", "a/b@../../c", "a/b?c", "a b/c"):
        assert_mentions(fetch(ramet, f"hf://{rest}", status=2), "hf://ORG/NAME@REVISION")
    assert_mentions(ramet("report", MODEL, "-o", "page.html", status=2).stderr, MODEL)
    assert not hub.requests
    done = ramet("check", "net.json", "--set", f"data.train.inputs={MODEL}", status=2)
    assert_mentions(done.stderr, "only a model or a tokenizer")


def test_a_listing_cannot_lead_out_of_the_cache(ramet, hub, saved, commit, tmp_path):
    good = entry_of("LICENSE", b"")
    paths = ["../../LICENSE", str(tmp_path / "LICENSE"), "1_a/../config.json", "LICENSE\0", "a//b", ""]
    changes = [{"path": path} for path in paths] + [
        {"oid": "../" * 13 + "x"},
        {"lfs": {"oid": "../x"}},
        {"size": -1},
    ]
    for change in changes:
        hub.extra_entries = [good | change]
        assert_mentions(fetch(ramet, status=2), MODEL, "expected")
    hub.extra_entries = []
    hub.refs[NAME]["odd"] = "../odd"
    hub.commits["../odd"] = {}
    assert_mentions(fetch(ramet, f"{MODEL}@odd", status=2), "expected a commit")
    assert not hub.home.exists()

    index = json.dumps({"weight_map": {"a": "../x.safetensors"}}).encode()
    hub.publish(NAME, tmp_path / "none", more={"model.safetensors.index.json": index})
    assert_mentions(fetch(ramet, status=2), "a file beside the index")


def test_certificates_are_checked(ramet, hub, commit, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    certificate = hub.use_https("hub", "storage")
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    assert_mentions(fetch(ramet, status=2), "certificate", "SSL_CERT_FILE")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        fetch(ramet, **{name: certificate})
        assert_is_whole(hub, commit)
        shutil.rmtree(hub.home)

    plain = hub.start("storage")
    hub.requests.clear()
    hub.intercept = lambda handler: handler.answer(302, Location=plain + handler.path) or True
    fetch(ramet, status=2, SSL_CERT_FILE=certificate)
    assert [request.server for request in hub.requests] == ["hub"]


def test_a_proxy_is_used_unless_the_host_is_exempt(ramet, hub, commit):
    """A proxy is asked for whole URLs."""
    proxy = hub.start("hub")
    fetch(ramet, http_proxy=proxy, no_proxy="127.0.0.1")
    assert all(request.path.startswith("/") for request in hub.requests)
    hub.requests.clear()
    fetch(ramet, http_proxy=proxy)
    assert [request.path.startswith(f"{hub.url}/api/") for request in hub.requests] == [True]


def test_libcurl_is_loaded_only_for_a_request(ramet, hub, commit):
    assert "libcurl" in fetch(ramet, LD_DEBUG="files")
    assert "libcurl" not in fetch(ramet, f"{MODEL}@{commit}", LD_DEBUG="files")


@pytest.mark.pretrained
def test_the_real_hub(ramet, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert (
        "model.embed_tokens.weight"
        in ramet("inspect", f"hf://{name}", env=environment(HF_HUB_CACHE=tmp_path)).stdout
    )
    checked = huggingface_hub.HfApi().verify_repo_checksums(name, cache_dir=tmp_path)
    assert checked.checked_count >= 8
    assert not checked.mismatches
