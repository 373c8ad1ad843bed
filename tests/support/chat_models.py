"""Tiny random chat models and a tiny sentence embedder, saved in the real file formats."""

import json
import string

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

CORPUS = "the run runs running ran runner red reed ball moves left right up down Run Red yes no walk " * 4
SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
# Weights this large make a reply depend on every token and position, as a trained model's does.
LIVELY = {"initializer_range": 0.3}
TEMPLATE = (
    "<s>{% for message in messages %}{{ message.role }}:"
    "{% if message.content is string %} {{ message.content }}{% else %}{% for part in message.content %}"
    "{% if part.type == 'image' %}IMAGE{% else %} {{ part.text }}{% endif %}{% endfor %}{% endif %}<end>\n"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


def _tokenizer(**named_tokens):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=290,
        special_tokens=["<pad>", "<s>", "<end>", *named_tokens.values()],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([CORPUS], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="<end>",
        extra_special_tokens=named_tokens,
    )


def _text(tokenizer, **more):
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    return {**SMALL, **LIVELY, **ids, "num_key_value_heads": 1, "vocab_size": len(tokenizer), **more}


def _llama():
    tokenizer = _tokenizer()
    tokenizer.chat_template = TEMPLATE
    return tokenizer, transformers.LlamaConfig(**_text(tokenizer, max_position_embeddings=2048))


def _sliding():
    tokenizer, _ = _llama()
    return tokenizer, transformers.MistralConfig(**_text(tokenizer, sliding_window=24))


def _recurrent():
    tokenizer, _ = _llama()
    heads = {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    widths = {"head_dim": 16, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
    layers = ["linear_attention", "full_attention"]
    return tokenizer, transformers.Qwen3_5TextConfig(
        **_text(tokenizer, layer_types=layers, **heads, **widths)
    )


def _smolvlm():
    tokenizer = _tokenizer(
        image_token="<image>", fake_image_token="<around>", global_image_token="<global-img>"
    )
    size = {"longest_edge": 32}
    processor = transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(size={"longest_edge": 64}, max_image_size=size),
        tokenizer,
        transformers.SmolVLMVideoProcessor(),
        image_seq_len=4,
        chat_template=TEMPLATE.replace("IMAGE", "<image>"),
    )
    return processor, transformers.SmolVLMConfig(
        text_config=_text(tokenizer, model_type="llama", max_position_embeddings=2048),
        vision_config={**SMALL, **LIVELY, "image_size": 32, "patch_size": 8},
        scale_factor=2,
        image_token_id=tokenizer.image_token_id,
        pad_token_id=0,
    )


def _llava():
    tokenizer = _tokenizer(image_token="<image>")
    grids = [[16, 32], [32, 16], [32, 32]]
    processor = transformers.LlavaNextProcessor(
        transformers.LlavaNextImageProcessor(
            size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16}, image_grid_pinpoints=grids
        ),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE.replace("IMAGE", "<image>"),
    )
    return processor, transformers.LlavaNextConfig(
        text_config=_text(tokenizer, model_type="mistral", sliding_window=None),
        vision_config={**SMALL, "model_type": "clip_vision_model", "image_size": 16, "patch_size": 8},
        image_grid_pinpoints=grids,
        image_token_index=tokenizer.image_token_id,
    )


def _qwen3_vl():
    names = ("image_token", "video_token", "vision_start_token", "vision_end_token")
    marks = ("<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>")
    tokenizer = _tokenizer(**dict(zip(names, marks, strict=True)))
    processor = transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(patch_size=4, size={"shortest_edge": 64, "longest_edge": 1024}),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(),
        # As in the real one, a new line stands before a reply, where the others have a space.
        chat_template=TEMPLATE.replace("IMAGE", marks[2] + marks[0] + marks[3])
        .replace("%} {{", "%}{{")
        .replace(":", ":{{ '\\n' }}"),
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "patch_size": 4}
    return processor, transformers.Qwen3VLConfig(
        text_config=_text(tokenizer, head_dim=16, rope_parameters=rope),
        vision_config={**vision, **LIVELY, "out_hidden_size": 32, "deepstack_visual_indexes": [0]},
        **{f"{name}_id": getattr(tokenizer, f"{name}_id") for name in names},
    )


FAMILIES = {
    "smolvlm": _smolvlm,
    "llava": _llava,
    "qwen3-vl": _qwen3_vl,
    "llama": _llama,
    "sliding": _sliding,
    "recurrent": _recurrent,
}


def model_class(config):
    sees = hasattr(config, "vision_config")
    return transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM


def tiny_chat_model(folder, family="smolvlm"):
    processor, config = FAMILIES[family]()
    torch.manual_seed(0)
    model = model_class(config).from_config(config)
    # A back end that obeyed this would not be greedy.
    model.generation_config = transformers.GenerationConfig(
        do_sample=True, temperature=5.0, repetition_penalty=3.0, eos_token_id=2, pad_token_id=0
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def tiny_embedder(folder, prompts=None, longest=64, **sizes):
    """A BERT that reads letters, with mean pooling. With no layers, it little more than counts them."""
    letters = string.ascii_letters + string.digits + string.punctuation
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters)]
    core = Tokenizer(models.WordPiece({word: index for index, word in enumerate(words)}, unk_token="[UNK]"))
    core.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    core.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="[PAD]", unk_token="[UNK]", model_max_length=longest
    ).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        **SMALL | sizes, **LIVELY, vocab_size=len(words), max_position_embeddings=longest
    )
    transformers.BertModel(config).save_pretrained(folder)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    files = {
        "modules.json": [
            {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for index, (path, kind) in enumerate(modules)
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True},
        **({"config_sentence_transformers.json": {"prompts": prompts}} if prompts else {}),
    }
    (folder / "1_Pooling").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


class PlainChat:
    """The library's own way, with nothing reused: the whole prompt is read again for every token."""

    def __init__(self, folder, space=" "):
        self.processor = transformers.AutoProcessor.from_pretrained(folder)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        config = transformers.AutoConfig.from_pretrained(folder)
        self.model = model_class(config).from_pretrained(folder, dtype=torch.float32).eval()
        self.options = {"do_image_splitting": False} if config.model_type == "smolvlm" else {}
        self.space = space
        self.ends = [self.tokenizer.eos_token_id, *self.tokenizer.convert_tokens_to_ids([".", "\u010a"])]

    def inputs(self, messages, images, reply=""):
        text = (
            self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False) + reply
        )
        media = {"images": [list(images)], **self.options} if len(images) else {}
        return self.processor(text=[text], return_tensors="pt", add_special_tokens=False, **media)

    @torch.no_grad()
    def likelihood(self, messages, images, candidate):
        start, total = self.inputs(messages, images)["input_ids"].shape[1], 0.0
        for spelling in {candidate, candidate[0].upper() + candidate[1:]}:
            inputs = self.inputs(messages, images, self.space + spelling)
            tokens = inputs["input_ids"][0, start:]
            odds = self.model(**inputs).logits[0, start - 1 :].double().softmax(-1)
            total += odds[torch.arange(len(tokens)), tokens].prod() * odds[-1, self.ends].sum()
        return total.log().item()

    def generate(self, messages, images, max_tokens, **options):
        inputs = self.inputs(messages, images)
        greedy = {"do_sample": False, "temperature": 1.0, "repetition_penalty": 1.0}
        tokens = self.model.generate(**inputs, **greedy, max_new_tokens=max_tokens, **options)
        reply = tokens[0, inputs["input_ids"].shape[1] :]
        return self.tokenizer.decode(reply, skip_special_tokens=True).strip()


def chat(text, images=0, examples=()):
    """Messages, written out apart from the product's builder."""
    turns = [
        {"role": role, "content": said} for pair in examples for role, said in zip(ROLES, pair, strict=True)
    ]
    parts = [*[{"type": "image"}] * images, {"type": "text", "text": text}]
    return [*turns, {"role": "user", "content": parts}]


ROLES = ("user", "assistant")
