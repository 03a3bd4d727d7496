"""Reading and writing files so that a failed run loses nothing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from typing import Any
from uuid import uuid4

from .errors import SpatialLLMError

RESOURCES = Path(__file__).resolve().parent.parent / "resources"
MAX_JSON_BYTES = 2**30


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """On the same disk as the output, so that a file can be moved out of it in one step."""
    # Not `TemporaryDirectory`: on Windows, files keep its owner-only permissions when they are moved out.
    folder = parent / f".spatialllm-{uuid4().hex[:8]}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft of `path`, which takes its place only if the block ends well. So do the files written beside it."""
    if path.with_name(f"{path.name}-wal").exists():
        raise SpatialLLMError(
            f"{path.name} is open for editing, or was not closed properly. Close it, or choose another name."
        )
    with scratch_folder(path.parent) as folder:
        yield folder / path.name
        for written in folder.iterdir():
            written.replace(path.with_name(written.name))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, indent=1) + "\n")


def read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise SpatialLLMError(f"{path.name} is over the limit of 1 GB for a JSON file. Use a smaller area.")
    try:
        return json.loads(path.read_bytes(), parse_constant=lambda _: None)
    except ValueError as error:
        raise SpatialLLMError(f"{path.name} is not valid JSON: {error}.") from error
    except RecursionError as error:
        raise SpatialLLMError(f"{path.name} is nested too deeply to be one of our files.") from error


def compact_json(content: object) -> str:
    import orjson  # ten times as fast as `json`, which counts when a city is written

    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY).decode()
