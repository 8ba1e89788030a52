"""Parsers for the values of the command line's options."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import gpu_anneal as ga

CONSTANTS = {"none": None, "true": True, "false": False}


def setting_value(text: str) -> Any:
    """Return the number, None or truth value that `text` spells, or else the text."""
    text = text.strip()
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return CONSTANTS.get(text.lower(), text)


def count(text: str) -> int:
    """Parse a whole number, which may be written like 1e6."""
    number = setting_value(text)
    if not isinstance(number, int | float) or number % 1:
        raise click.BadParameter(f"{text!r} is not a whole number")
    return int(number)


def point(text: str) -> list[float] | dict[str, float]:
    """Parse `A,B,...` or `NAME=A,NAME=B,...`."""
    items = text.split(",")
    if "=" not in text:
        return [float(item) for item in items]
    return {name: float(value) for name, value in _by_name(items, "NAME=VALUE").items()}


def start(text: str) -> Any:
    """Parse a `point`, or load the result in a file of that name."""
    if Path(text).is_file():
        return ga.load(text)
    try:
        return point(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is no point such as 1.5,2, and no file") from None


def device(text: str) -> str | list[int]:
    """Parse a kind of device, or the numbers of GPUs."""
    if text in ("auto", "cpu", "gpu"):
        return text
    try:
        return [int(item) for item in text.split(",")]
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is not auto, cpu, gpu or GPU numbers such as 0,1"
        ) from None


def settings(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    """Parse each `NAME=VALUE`."""
    return {name: setting_value(text) for name, text in _by_name(texts, option.metavar).items()}


def texts_by_name(
    _: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[str]]:
    """Split each `NAME=A,B,...` into its name and the texts of its values."""
    named = _by_name(texts, option.metavar)
    return {name: [item.strip() for item in text.split(",")] for name, text in named.items()}


def sweeps(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    """Parse each `NAME=A,B,...`."""
    named = texts_by_name(ctx, option, texts)
    return {name: list(map(setting_value, items)) for name, items in named.items()}


def targets(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """Parse one `VALUE`, or each `NAME=VALUE`."""
    try:
        if len(texts) == 1 and "=" not in texts[0]:
            return float(texts[0])
        return {name: float(text) for name, text in _by_name(texts, "NAME=VALUE").items()} or None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def variables(
    _: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[float, float]]:
    """Parse each `NAME=LOW:HIGH`. A bound may be left out, and `NAME` alone has neither."""
    spelled_out = (text if "=" in text or ":" in text else f"{text}=:" for text in texts)
    intervals = {}
    for name, text in _by_name(spelled_out, option.metavar).items():
        try:
            low, high = text.split(":")
            intervals[name] = _bound(low, -math.inf), _bound(high, math.inf)
        except ValueError:
            raise click.BadParameter(f"{name}={text} is not {option.metavar}") from None
    return intervals


def _bound(text: str, if_absent: float) -> float:
    return if_absent if text.strip().lower() in ("", "none") else float(text)


def _by_name(texts: Iterable[str], form: str | None) -> dict[str, str]:
    """Split each text into a name and a value. An error shows `form` as the right spelling."""
    named: dict[str, str] = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not name or not value:
            raise click.BadParameter(f"{text!r} is not {form}")
        if name in named:
            raise click.BadParameter(f"{name!r} is given twice")
        named[name] = value
    return named
