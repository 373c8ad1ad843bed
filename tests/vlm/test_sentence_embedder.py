"""`sentence-embedder`, and `caption-embed` on top of it."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from fibbench import InputError
from fibbench_adapters.caption_embed import CaptionEmbed
from fibbench_adapters.sentence_embedder import SentenceEmbedder
from support.chat_models import tiny_embedder
from support.chat_server import colour_of, completion, images_of

TEXTS = ["a dog", "two boats at a pier"]
OWN = {"query": "Q: ", "document": "D: "}
OWN_INSTRUCT = {"query": "Instruct: Search the web\nQuery:", "document": ""}


def mean_pooled(folder, texts):
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    with torch.no_grad():
        rows = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in texts]
    return torch.nn.functional.normalize(torch.stack(rows)).numpy()


def loaded(model):
    model.load("cpu", "float32")
    return model


@pytest.mark.parametrize(
    ("name", "prompts", "options", "prefix"),
    [
        ("e5-small-v2", None, {}, "query: "),
        ("e5-large-v2", None, {"role": "passage", "instruction": "Find it."}, "passage: Find it. "),
        ("SFR-Embedding-Mistral", None, {"instruction": "Find it"}, "Instruct: Find it\nQuery: "),
        ("e5-mistral-7b-instruct", OWN, {"role": "passage"}, ""),
        ("mine", OWN, {"role": "passage"}, "D: "),
        ("mine", OWN_INSTRUCT, {"instruction": "Find it"}, "Instruct: Find it\nQuery:"),
        ("mine", None, {"instruction": "Find it."}, "Find it. "),
        ("mine", None, {"style": "e5"}, "query: "),
    ],
)
def test_each_embedder_gets_its_own_prefix(tmp_path, name, prompts, options, prefix):
    folder = tiny_embedder(tmp_path / name, prompts)
    vectors = loaded(SentenceEmbedder(str(folder), **options)).encode_texts(TEXTS)
    assert vectors == pytest.approx(mean_pooled(folder, [prefix + text for text in TEXTS]), abs=1e-5)


def test_it_says_before_loading_whether_it_follows_instructions(tmp_path):
    kinds = {"SFR-Embedding-Mistral": None, "qwen": OWN_INSTRUCT, "e5-small-v2": None, "mine": OWN}
    models = [SentenceEmbedder(str(tiny_embedder(tmp_path / name, own))) for name, own in kinds.items()]
    assert [model.follows_instructions for model in models] == [True, True, False, False]


def test_the_prefix_counts_towards_the_limit(tmp_path):
    model = loaded(SentenceEmbedder(str(tiny_embedder(tmp_path / "e5-base", longest=12))))
    assert model.cuts_short(["abcd", "abcde"]) == [False, True]
    whole, cut = model.encode_texts(["abcd", "abcde"])
    assert whole == pytest.approx(cut, abs=1e-6)


def test_a_name_that_changes_the_prefix_changes_the_fingerprint(tmp_path):
    folder = tiny_embedder(tmp_path / "e5-base")
    renamed = shutil.copytree(folder, tmp_path / "mine")
    assert SentenceEmbedder(str(folder)).fingerprint() != SentenceEmbedder(str(renamed)).fingerprint()


def test_absent_weights_are_refused(tmp_path):
    file = tiny_embedder(tmp_path / "mine") / "model.safetensors"
    save_file({key: value for key, value in load_file(file).items() if "layer.1.output" not in key}, file)
    with pytest.raises(InputError, match="lacks weights"):
        loaded(SentenceEmbedder(str(file.parent)))


def test_a_clip_is_the_mean_of_its_captions(tmp_path):
    folder = tiny_embedder(tmp_path / "e5-base")
    clips = [{"captions": TEXTS}, {"captions": TEXTS[1:]}]
    vectors = loaded(CaptionEmbed(embedder=str(folder))).encode_videos(clips)
    each = mean_pooled(folder, [f"passage: {text}" for text in TEXTS])
    assert vectors == pytest.approx(np.stack([each.sum(0) / np.linalg.norm(each.sum(0)), each[1]]), abs=1e-5)


def test_a_perfect_captioner_retrieves_perfectly(cli, server, walls, tmp_path):
    server.answer = lambda request: completion(f"a {colour_of(request)} wall")
    served = f'{{"backend": "openai", "base_url": "{server.url}"}}'
    options = ["-M", f"captioner_options={served}", "-M", f"embedder={tiny_embedder(tmp_path / 'mine')}"]
    summary = cli(
        "run", "--model", "caption-embed", *options, *walls("retrieval"), "--frames", 2, "--json"
    ).json
    assert summary["scores"]["full"]["r1"]["value"] == 100
    assert [len(images_of(request)) for request in server.requests] == [1] * 6


def test_both_pass_the_adapter_check(cli, tiny, tmp_path):
    folder = tiny_embedder(tmp_path / "e5-base")
    assert cli("check-adapter", "sentence-embedder", "-M", f"checkpoint={folder}").code == 0
    options = [f"embedder={folder}", f'captioner_options={{"checkpoint": "{tiny()}"}}', "max_tokens=3"]
    result = cli("check-adapter", "caption-embed", *(w for o in options for w in ("-M", o)), "--frames", 1)
    assert result.code == 0, result.out + result.err
