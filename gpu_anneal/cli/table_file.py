"""The TABLE of `gpu-anneal fit`: a text file of columns, as programs and spreadsheets save it."""

import csv
import json
import re
import statistics
import warnings
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

# In order of preference, as a file with semicolons may also have a comma in every number.
SEPARATORS = ("\t", ";", "|", ",", " ")
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_SUMMARY = r"((grand |sub)?totals?|sum|mean|average|avg|median|std|stdev):?"
# These may also be names or units, so they count only beside another summary.
_LIKE_SUMMARY = r"(min|max|minimum|maximum|sd|se|sem|n|count):?"
# A row without such a word is a summary if its numbers are the sums of at least so many rows.
_FEWEST_SUMMED = 4
# The separator and the header are looked for in so many lines.
_FIRST_LINES = 200
_ENCODING_BYTES = 4
_DECIMAL_COMMA = r"[-+]?[\d.]*,\d+([eE][-+]?\d+)?"
# Such a number could have a decimal comma, or a comma between thousands.
_AMBIGUOUS_COMMA = r"[-+]?[1-9]\d{0,2},\d{3}"
# Numbers with a mark between their thousands, by their decimal mark.
_GROUPED = {".": r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", ",": r"[-+]?[1-9]\d{0,2}(\.\d{3})+,\d*"}


class TableFile:
    """A table with the column names `headings`. `decimal` is its decimal mark, if that is known."""

    def __init__(self, path: Path, decimal: str | None):
        self.path, self.decimal = path, decimal
        with path.open("rb") as stream:
            self._encoding = json.detect_encoding(stream.read(_ENCODING_BYTES))
        with path.open(encoding=self._encoding, errors="replace") as stream:
            lines = list(islice(stream, _FIRST_LINES))
        self._separator, self._header_line, self.headings = _layout(path, lines)

    def read(self, numbers: Collection[int], labels: Collection[int]) -> pd.DataFrame:
        """Read the columns at some positions, as numbers or as labels, indexed by their line."""
        table = self._parsed(labels)
        is_plain = self.decimal != "," and all(table[k].dtype.kind in "if" for k in numbers)
        if not is_plain:  # one decimal mark must then hold for all columns
            table = self._parsed([*labels, *numbers])
        table.index = pd.RangeIndex(len(table), name="line") + self._header_line + 1
        for position in table.select_dtypes(exclude="number"):
            texts = table[position].astype("string").str.strip()
            table[position] = texts.mask(texts == "")
        table = _without_summaries(table.dropna(how="all"))

        columns = {position: _labels(table[position]) for position in labels}
        columns |= {position: table[position] for position in numbers}
        if not is_plain:
            numerals = [_numerals(table[position]) for position in numbers]
            mark = self.decimal or self._decimal_mark(numerals)
            columns |= {texts.name: self._numbers(texts, mark) for texts in numerals}
        named = {self.headings[position]: column for position, column in columns.items()}
        return _without_sums(pd.DataFrame(named, table.index))

    def _parsed(self, as_text: Collection[int]) -> pd.DataFrame:
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                return pd.read_csv(
                    self.path,
                    sep=r"\s+" if self._separator == " " else self._separator,
                    encoding=self._encoding,
                    skiprows=self._header_line,
                    names=range(len(self.headings)),
                    index_col=False,
                    dtype=dict.fromkeys(as_text, str),
                    skipinitialspace=True,
                    skip_blank_lines=False,  # which keeps the numbers of the lines
                    keep_default_na=False,  # "NA" may be a label
                    na_values=[""],
                )
        except UnicodeError:
            raise ValueError(f"{self.path} is not UTF-8 text: save it as CSV in UTF-8") from None
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise ValueError(
                f"The rows of {self.path} do not match its {len(self.headings)} headings. Quote "
                f"any value that holds the separator {self._separator!r}. {str(error).strip()}"
            ) from None

    def _decimal_mark(self, columns: list[pd.Series]) -> str:
        texts = pd.concat(columns)
        with_comma = texts[texts.str.fullmatch(_DECIMAL_COMMA)]
        if not with_comma.str.fullmatch(_AMBIGUOUS_COMMA).all():
            return ","
        if not texts.str.contains(r",\d{3}[,.]").any():
            for column in columns:
                fault = "is ambiguous: give --decimal , or --decimal ."
                self._refuse_any(column, column.str.fullmatch(_AMBIGUOUS_COMMA), fault)
        return "."

    def _numbers(self, texts: pd.Series, mark: str) -> pd.Series:
        other = "." if mark == "," else ","
        plain = texts.mask(texts.str.fullmatch(_GROUPED[mark]), texts.str.replace(other, ""))
        fault = f"has {other!r}, but the decimal mark is {mark!r}"
        self._refuse_any(texts, plain.str.contains(other, regex=False), fault)
        plain = plain.str.replace(mark, ".")
        self._refuse_any(texts, pd.to_numeric(plain, errors="coerce").isna(), "is not a number")
        # Unlike `to_numeric`, this gives the nearest number to every text.
        return pd.Series(np.array(plain.to_numpy(object), float), plain.index)

    def _refuse_any(self, column: pd.Series, is_faulty: pd.Series, fault: str) -> None:
        if is_faulty.any():
            line = is_faulty.idxmax()
            raise ValueError(
                f"{self.path}, line {line}: {str(column[line])!r} in the column "
                f"{self.headings[column.name]} {fault}"
            )


def _without_summaries(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the last rows, if each has a word such as "Total" that no other row has there."""
    words: list[str] = []
    while len(words) < len(table) - 1:
        row = table.iloc[-1 - len(words)].astype(str)
        found = row[row.str.fullmatch(f"{_SUMMARY}|{_LIKE_SUMMARY}", case=False)]
        unique = [word for position, word in found.items() if table[position].eq(word).sum() == 1]
        if not unique:
            break
        words.append(unique[0])
    is_summary = any(re.fullmatch(_SUMMARY, word, re.IGNORECASE) for word in words)
    return _without_last(table, len(words)) if is_summary else table


def _without_sums(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out a last row in which every number is the sum of those above it."""
    numbers = table.select_dtypes("number")
    if len(table) > _FEWEST_SUMMED and numbers.shape[1] > 1:
        sums, last = numbers.iloc[:-1].sum(), numbers.iloc[-1]
        if np.allclose(last, sums, atol=0) and (last != 0).all():
            return _without_last(table, 1)
    return table


def _without_last(table: pd.DataFrame, count: int) -> pd.DataFrame:
    for line in table.index[-count:]:
        warnings.warn(f"Line {line} is a summary of the others, and is left out", stacklevel=1)
    return table.iloc[:-count]


def _numerals(column: pd.Series) -> pd.Series:
    """The texts of a column that are not `MISSING`, with plain signs and no inner spaces."""
    texts = column.mask(column.str.casefold().isin(MISSING)).dropna()
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    return texts.str.replace(r"(?<=\d)\s(?=\d{3}(?!\d))", "", regex=True)


def _labels(column: pd.Series) -> pd.Series:
    """A column of labels, with a warning if two of them were probably meant to be one."""
    column = column.str.normalize("NFC")
    distinct = pd.Series(column.dropna().unique())
    keys = distinct.str.normalize("NFKC").str.casefold().str.rstrip(".")
    if keys.duplicated().any():
        first, second, *_ = distinct[keys == keys[keys.duplicated()].iloc[0]]
        text = f"The labels {first!r} and {second!r} are nearly the same, but are fitted apart"
        warnings.warn(text, stacklevel=1)
    return column


def _layout(path: Path, lines: list[str]) -> tuple[str, int, list[str]]:
    """The separator, the header's line counted from 1, and the headings.

    The separator is the first that splits most lines. The header is the first line that is as wide
    as most and has mostly words, which skips titles; or else the first that is split at all.
    """
    numbered = [(n, line) for n, line in enumerate(lines, 1) if re.search(r"\w", line)]
    for separator in SEPARATORS:
        rows = {n: _fields(line, separator) for n, line in numbered}
        rows = {n: fields for n, fields in rows.items() if len(fields) > 1}
        if 2 * len(rows) > len(numbered):
            width = statistics.mode(map(len, rows.values()))
            headers = (
                n for n, fields in rows.items() if len(fields) >= width and _are_words(fields)
            )
            line = next(headers, min(rows))
            return separator, line, rows[line]
    raise ValueError(f"{path} holds no table: it needs a header and rows of two columns or more")


def _are_words(fields: list[str]) -> bool:
    return 2 * sum(bool(re.match(r"\W*[^\W\d]", field)) for field in fields) > len(fields)


def _fields(line: str, separator: str) -> list[str]:
    """The fields of a line, without the empty ones at its end."""
    text = line.removeprefix("# ")  # as NumPy's `savetxt` begins its header
    text = " ".join(text.split()) if separator == " " else text.rstrip(f"\n {separator}")
    fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [field.strip() for field in fields]
