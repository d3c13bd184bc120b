"""Analysis files: the options of `latentcube fit` as TOML, with a key for each flag."""

import csv
import difflib
import io
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from cyclopts import App, Parameter

from ... import __version__
from ...errors import InputError, LimitError, check_choice
from ..options import assignment, split, typed
from .flags import keywords

PATHS = ("file", "output", "fits")  # These start at the analysis file's folder.
BY_COLUMN = ("missing", "real", "categories", "ordered", "varying")
VERBATIM = ("versus", "label")  # A flag's text is one item, commas and all.
MAX_BYTES = 1_000_000


def expanded(app: App, words: Sequence[str]) -> list[str]:
    """Turn `FILE.toml [FLAGS]` into a command of `app`. The flags replace the file's keys."""
    if not (words and words[0].lower().endswith(".toml")):
        return list(words)
    path, more = Path(words[0]).expanduser(), list(words[1:])
    try:
        keys = _read(path)
        if not {"model", "file"} <= set(keys):
            raise InputError('An analysis file needs, say, model = "lta" and file = "data.csv".')
        check_choice("model", keys["model"], [name for name in app if name[0] != "-"])
        for key in set(PATHS) & set(keys):
            keys[key] = os.path.normpath(path.parent / Path(str(keys[key])).expanduser())
        model, file = keys.pop("model"), keys.pop("file")
        return [model, file, *as_words(app[model], keys, more), *more]
    except InputError as error:
        raise error.about(path) from None


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise LimitError(f"An analysis file may have at most {MAX_BYTES:,} bytes.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"This is not TOML in UTF-8: {error}.") from None


def as_words(command: App, keys: dict[str, Any], replaced: Sequence[str] = ()) -> Iterator[str]:
    """Spell keys as a command's flags, but for those that `replaced` sets."""
    flags = command.assemble_argument_collection(default_parameter=Parameter(negative=()))
    spellings = {name: each for each in flags for name in each.names}

    def option(flag: str) -> str:
        return str(spellings[flag].name).replace("--no-", "--") if flag in spellings else flag

    typed_too = {option(word.partition("=")[0]) for word in replaced}
    for key, value in keys.items():
        flag = "--" + key.replace("_", "-")
        if flag not in spellings:
            known = [name[2:].replace("-", "_") for name in spellings if name[:2] == "--"]
            close = difflib.get_close_matches(key, known, 1)
            hint = f"Did you mean {close[0]}?" if close else "Each key is a flag of the command."
            raise InputError(f"latentcube fit {command.name[0]} has no option {key!r}.", hint)
        if option(flag) in typed_too:
            continue
        if value is False or value == []:
            yield from [f"--no-{flag[2:]}"] * (f"--no-{flag[2:]}" in spellings)
        elif value is True:
            yield flag if spellings[flag].is_flag() else f"{flag}=true"
        else:
            yield from (f"{flag}={text}" for text in _texts(key, value))


def _texts(key: str, value: Any) -> Iterator[str]:
    """Yield what follows the flag, for each time that it is given."""
    if isinstance(value, dict):
        for name, each in value.items():
            text = f"{name}={_joined(each) if key in BY_COLUMN else each}"
            yield _joined(text) if key == "class_names" else text
    elif not isinstance(value, list):
        yield str(value)
    elif key == "classes":
        yield _joined(["/".join(map(str, k)) if isinstance(k, list) else k for k in value])
    elif key == "equal":
        sets = value if isinstance(value[0], list) or "==" in str(value[0]) else [value]
        yield from (" == ".join(map(str, s)) if isinstance(s, list) else str(s) for s in sets)
    elif key in VERBATIM or any(isinstance(each, list | dict) for each in value):
        for each in value:
            yield from _texts(key, each)
    else:
        yield _joined(value)


def _joined(value: Any) -> str:
    words = value if isinstance(value, list) else [value]
    row = [int(word) if isinstance(word, bool) else word for word in words]
    csv.writer(line := io.StringIO(), lineterminator="").writerow(row)
    return line.getvalue()


def settings(*flags: Any) -> dict[str, Any]:
    """Return the keys that give these flags again, defaults included, since those may change."""
    keys: dict[str, Any] = {}
    for each in flags:
        if any(field.metadata for field in fields(each)):
            keys |= keywords(each)
        else:
            keys |= {name: _value(name, value) for name, value in vars(each).items()}
    return {name: value for name, value in keys.items() if value not in (None, ())}


def _value(key: str, value: Any) -> Any:
    if not (isinstance(value, tuple) and value):
        return value
    if key == "label":
        return {name.strip(): text.strip() for name, _, text in (s.partition("=") for s in value)}
    if key in VERBATIM:
        return list(value)
    if key not in ("waves", *BY_COLUMN):
        return [_number(word) for word in split(value)]
    parts: list[Any] = []
    for text in value:
        assigned = assignment(text) if key in BY_COLUMN else None
        words = [_number(word) for word in split([assigned[1] if assigned else text])]
        parts.append({assigned[0]: words} if assigned else words)
    return parts if len(parts) > 1 else parts[0]


def _number(word: str) -> Any:
    """Only where nothing is lost: 007 is a name."""
    return typed(word) if str(typed(word)) == word else word


def written(model: str, file: Path, folder: Path, keys: dict[str, Any]) -> bytes:
    """Return the analysis file for a folder of results."""
    import tomli_w

    try:
        place = Path(os.path.relpath(file.expanduser().resolve(), folder.expanduser().resolve()))
    except ValueError:  # on another drive
        place = file.resolve()
    head = f"# Made by latentcube {__version__}. Repeat it with: latentcube fit analysis.toml\n"
    text = tomli_w.dumps({"model": model, "file": place.as_posix(), **keys})
    # tomli_w gives each item of a list a line, which makes the file too long to read.
    for spread, compact in (r",\n *\]", "]"), (r"\[\n +", "["), (r",\n +", ", "):
        text = re.sub(spread, compact, text)
    return (head + text).encode()
