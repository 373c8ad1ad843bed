"""Checkpoints on disk, and on a hub that a loopback server stands in for."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import xxhash

from fibbench import InputError
from fibbench_adapters.shared.checkpoints import Checkpoint
from fibbench_adapters.videomae import VideoMae
from support.checkpoints import write_json

FIRST, SECOND = "a" * 40, "b" * 40
REFUSALS = {"gated": (403, "GatedRepo"), "absent": (404, "RepoNotFound"), "blocked": (403, "")}


def files_at(commit):
    config = {"model_type": "videomae", "num_frames": 16, "image_size": 224}
    processor = {"size": 224, "image_mean": [0.4] * 3, "image_std": [0.2] * 3}
    return {
        "config.json": json.dumps(config),
        "preprocessor_config.json": json.dumps(processor),
        "model.safetensors": f"weights of {commit}",
        "pytorch_model.bin": "the same again",
        "consolidated.safetensors": "and again",
        "onnx/model.safetensors": "an export",
    }


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        parts = path.removeprefix("/api/models").strip("/").split("/")
        self.server.asked.append(path)
        if parts[-1] == "move":
            self.server.main = SECOND
            return self.reply("")
        if len(parts) > 1 and parts[1] in REFUSALS:
            status, code = REFUSALS[parts[1]]
            return self.reply("{}", status, {"X-Error-Code": code})
        kind, revision = [*parts[2:4], "", ""][:2]
        commit = revision if revision in (FIRST, SECOND) else self.server.main
        if kind == "tree":
            entries = [
                {"type": "file", "path": n, "size": len(c), "oid": "0"} for n, c in files_at(commit).items()
            ]
            return self.reply(json.dumps(entries))
        if kind == "resolve":
            content = files_at(commit)["/".join(parts[4:])]
            return self.reply(
                content, 200, {"X-Repo-Commit": commit, "ETag": xxhash.xxh64_hexdigest(content.encode())}
            )
        return self.reply(json.dumps({"id": "/".join(parts[:2]), "sha": commit}))

    do_HEAD = do_GET

    def reply(self, text, status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    """Runs Python against the stand-in, in a process of its own, since the client reads its address once."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.main, server.asked = FIRST, []
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "hub")}
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}

    def run(code, **variables):
        script = f"from fibbench_adapters.videomae import VideoMae\n{code}"
        environment = inherited | own | {"NO_PROXY": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"} | variables
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    server.run = run
    yield server
    server.shutdown()
    server.server_close()


def test_a_hub_model_is_identified_without_torch_or_weights_and_then_offline(hub):
    code = """
import sys
model = VideoMae()
print(model.fingerprint(), model.facts, model.sampling, model.preprocess)
assert not {"torch", "transformers"} & sys.modules.keys()"""
    online = hub.run(code)
    assert f"{FIRST} transformers==" in online
    assert f"revision='{FIRST}', licence='CC-BY-NC-4.0', training_sets=('k400',)" in online
    assert "count=16" in online
    assert not [path for path in hub.asked if path.endswith((".safetensors", ".bin"))]

    hub.asked.clear()
    assert hub.run(code, HF_HUB_OFFLINE="1") == online
    assert not hub.asked


def test_weights_come_from_the_fingerprinted_commit_though_the_branch_moves(hub):
    printed = hub.run("""
import os, urllib.request
model = VideoMae("someone/else")
before = model.fingerprint()
urllib.request.urlopen(os.environ["HF_ENDPOINT"] + "/move")
folder = model.checkpoint.folder()
print((folder / "model.safetensors").read_text(), sorted(os.listdir(folder)), model.facts)
assert VideoMae("someone/else").fingerprint() != before""")
    assert f"weights of {FIRST} ['config.json', 'model.safetensors', 'preprocessor_config.json']" in printed
    assert "licence=None, training_sets=None" in printed


def test_a_refusal_names_its_cause_and_the_way_round_it(hub):
    code = """
from fibbench import InputError
for name in ("gated", "absent", "blocked"):
    try:
        VideoMae(f"someone/{name}").fingerprint()
    except InputError as error:
        print(str(error).replace("\\n", " "))"""
    messages = [*hub.run(code).splitlines(), hub.run(code, HF_HUB_OFFLINE="1").splitlines()[0]]
    causes = ["accept its terms", "no such model", "HTTP 403", "cannot be reached"]
    for message, cause in zip(messages, causes, strict=True):
        assert cause in message
        assert "-M checkpoint=FOLDER" in message


def test_a_folder_is_identified_by_its_content_alone(tmp_path):
    def fingerprint(name, weights=b"12", size=224):
        write_json(tmp_path / name / "preprocessor_config.json", {"size": size})
        (tmp_path / name / "model.safetensors").write_bytes(weights)
        return Checkpoint(tmp_path / name).fingerprint()

    usual = fingerprint("one")
    write_json(tmp_path / "two" / "checkpoint-500" / "config.json", {})
    (tmp_path / "two" / "optimizer.pt").write_bytes(b"state")
    assert fingerprint("two") == usual
    assert len({usual, fingerprint("one", weights=b"13"), fingerprint("one", size=256)}) == 3


def test_a_folder_named_like_a_known_model_does_not_get_its_facts(tmp_path):
    write_json(tmp_path / "MCG-NJU/videomae-base/config.json", {})
    facts = VideoMae().facts
    assert (facts.checkpoint, facts.licence, facts.training_sets) == ("videomae-base", None, None)
    assert facts.revision.startswith("xxh3:")
    assert VideoMae.facts.training_sets == ("k400",)


@pytest.mark.parametrize(
    "source", ["./nowhere", "/no/such/folder", "weights.pth", "runs/best.safetensors", ""]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(source):
    with pytest.raises(InputError, match="neither a folder or file that exists nor a hub id"):
        Checkpoint(source).fingerprint()
