"""The kernel's estimate of tokens, beside real tokenizers' counts."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Tokenizer

from benchmarks.report import Figure, Section, table
from turnstep.kernel import estimate_tokens

MODELS = {"SmolLM3": "HuggingFaceTB/SmolLM3-3B", "SmolLM2": "HuggingFaceTB/SmolLM2-360M-Instruct"}
TEXTS = {
    "English conversation": "english.txt",
    "formal English": "formal-english.txt",
    "Chinese": "chinese.txt",
    "code": "code.txt",
    "JSON": "json.txt",
}


async def measure() -> Section:
    folder = Path(__file__).parent.parent / "texts"
    texts = {kind: (folder / name).read_text(encoding="utf-8") for kind, name in TEXTS.items()}
    estimates = {kind: estimate_tokens(text) for kind, text in texts.items()}
    figures, ratios = [], []
    for model, repository in MODELS.items():
        tokenizer = Tokenizer.from_file(_tokenizer_file(repository)).compile()
        over = {
            kind: estimates[kind] / len(tokenizer.encode(text, add_special_tokens=False).ids)
            for kind, text in texts.items()
        }
        lowest = min(over, key=over.__getitem__)
        measure = f"estimate over {model}'s count, where it is lowest ({lowest})"
        figures.append(Figure(measure, over[lowest], "at least", 1))
        ratios.append(over)
    rows = [
        (
            kind,
            f"{estimates[kind] / len(text.split()):.2f}" if "English" in kind else "",
            *[f"{over[kind]:.2f}" for over in ratios],
        )
        for kind, text in texts.items()
    ]
    head = ("text", "estimate for a word", *[f"estimate over {model}'s count" for model in MODELS])
    return Section(figures, table(head, rows))


def _tokenizer_file(repository: str) -> str:
    cached = try_to_load_from_cache(repository, "tokenizer.json")
    return cached if isinstance(cached, str) else hf_hub_download(repository, "tokenizer.json")
