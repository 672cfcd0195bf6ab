"""Downloading the embedding model while its user watches. The box would do so at first use."""

from typing import Any

from agentbox.cli.shared.progress import progress

_FILES = ("tokenizer.json", "onnx/model.onnx")


def download(model: str) -> list[str]:
    """Gives warnings."""
    if model.startswith(("/", "~")):
        return []
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.utils.tqdm import tqdm
    except ModuleNotFoundError:
        return ["warning: The box will not start until agentbox has its extra `semantic`."]

    with progress(f"Downloading {model}") as meter:

        class Bar(tqdm):
            def __init__(self, **settings: Any) -> None:
                super().__init__(**settings | {"disable": True})  # type: ignore[no-untyped-call]
                meter.reach(settings.get("initial", 0), settings.get("total"))

            def update(self, n: float | None = 1) -> None:
                meter.add(int(n or 0))

        try:
            for name in _FILES:
                # A newer one would not fit the vectors that are stored.
                if not isinstance(try_to_load_from_cache(model, name), str):
                    hf_hub_download(model, name, tqdm_class=Bar)
        except Exception as error:  # Its errors share no class.
            why = " ".join(str(error).split())
            return [f"warning: {model} could not be downloaded. The box will try again. {why:.300}"]
    return []
