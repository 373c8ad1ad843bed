"""`masked-lm` on a tiny BERT, against one plain forward pass for each answer."""

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertForMaskedLM, BertModel, BertTokenizer

import fibbench
from fibbench import InputError, Query, Question
from fibbench_adapters.masked_lm import MaskedLm

TOKENS = "[PAD] [UNK] [CLS] [SEP] [MASK] . ! [ ] mask the dog run ##s ##ner fast h s".split()  # noqa: SIM905
ANSWERS = {"dog": "dog", "runs": "run ##s", "run": "run", "runners": "run ##ner ##s", "dogs": "dog ##s"}
CONFIG = BertConfig(
    vocab_size=len(TOKENS),
    hidden_size=8,
    num_hidden_layers=1,
    num_attention_heads=2,
    intermediate_size=8,
    max_position_embeddings=24,
    initializer_range=0.5,
)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    BertForMaskedLM(CONFIG).save_pretrained(folder)
    BertTokenizer(vocab={token: index for index, token in enumerate(TOKENS)}).save_pretrained(folder)
    return folder


def rank(checkpoint, questions, candidates):
    model = MaskedLm(str(checkpoint))
    model.load("cpu", "float32")
    return model.rank_answers([Query(None, (Question(text, "blank"),)) for text in questions], candidates)


def plain_score(model, before, pieces, after):
    before = ["[CLS]", *before.split()]
    tokens = [*before, *["[MASK]"] * len(pieces), *after.split(), "[SEP]"]
    likelihoods = model(torch.tensor([[TOKENS.index(t) for t in tokens]])).logits[0].log_softmax(dim=-1)
    return sum(likelihoods[len(before) + n, TOKENS.index(piece)].item() for n, piece in enumerate(pieces))


def test_scores_equal_a_plain_computation_whatever_the_damage(checkpoint):
    read_as = {
        "The  _____  runs fast!": ("the", "run ##s fast !"),
        "the dog _____": ("the dog", "."),
        "the dog.": ("the dog .", "."),
        "": ("", "."),
        "h_____s": ("h", "s ."),
        "[MASK] _____": ("[ mask ]", "."),
    }
    model = BertForMaskedLM.from_pretrained(checkpoint).eval()
    expected = [
        [plain_score(model, before, pieces.split(), after) for pieces in ANSWERS.values()]
        for before, after in read_as.values()
    ]
    np.testing.assert_allclose(rank(checkpoint, read_as, list(ANSWERS)), expected, atol=1e-4)


def test_a_long_question_keeps_the_words_nearest_its_gap(checkpoint):
    long = "fast " * 99 + "the " * 9 + "_____" + " dog" * 10 + " fast" * 99
    model = BertForMaskedLM.from_pretrained(checkpoint).eval()
    expected = plain_score(model, "the " * 9, ["run"], "dog " * 10)
    assert rank(checkpoint, [long], ["run"])[0, 0] == pytest.approx(expected, abs=1e-4)


def test_an_answer_that_the_tokenizer_cannot_spell_comes_last(checkpoint):
    (scores,) = rank(checkpoint, ["the _____"], ["zebra", "runners", "dog"])
    assert np.isfinite(scores).all()
    assert scores[0] < scores[1:].min()


@pytest.mark.parametrize(
    ("kind", "message"), [(BertModel, "lacks weights"), (BertForMaskedLM, "no tokenizer.json")]
)
def test_a_checkpoint_without_its_head_or_tokenizer_is_refused(kind, message, tmp_path):
    kind(CONFIG).save_pretrained(tmp_path / "bert")
    with pytest.raises(InputError, match=message):
        rank(tmp_path / "bert", ["the _____"], ["dog"])


def test_half_precision_is_not_used_since_its_scores_tie(checkpoint):
    options = {"checkpoint": checkpoint}
    run = fibbench.evaluate("masked-lm", "demo-fib", model_options=options, dtype="bfloat16", limit=4)
    assert run.setup.dtype == "float32"


def test_it_conforms(cli, checkpoint):
    result = cli("check-adapter", "masked-lm", "-M", f"checkpoint={checkpoint}")
    assert result.code == 0, result.out


def test_a_clip_to_classify_is_refused():
    with pytest.raises(InputError, match="fill-in task"):
        MaskedLm().rank_answers([Query(None, (Question("", "action"),))], ["dog"])
