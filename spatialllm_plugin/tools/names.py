"""Match names across case, width, accents and small slips."""

import re
import unicodedata
from collections.abc import Sequence

from rapidfuzz import fuzz, process

from ..scene.objects import SceneObject

OTHER_NAMES = ("name:en", "alt_name", "old_name", "short_name", "official_name", "address")
EXACT, PARTIAL, SLIP, REMOTE = 100, 90, 80, 50
# Scripts that are written without spaces: Thai, kana, Han and Hangul.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{UNSPACED}]+|\d+|[^\W\d_{UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "'": "", "’": ""})  # noqa: RUF001


def words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    return _WORD.findall(plain.translate(_LETTERS))


def name_key(text: str) -> str:
    return " ".join(words(text)) or text.strip()


def is_unspaced(word: str) -> bool:
    return bool(re.match(f"[{UNSPACED}]", word))


def _marks(key: str) -> list[str]:
    """Numbers and single letters: "Block C" is no slip for "Block B"."""
    return [word for word in key.split() if word.isdigit() or (len(word) == 1 and word.isascii())]


def _contains(whole: str, part: str) -> bool:
    """Whether `part` stands in `whole` without splitting a word."""
    if part not in whole:
        return False
    before, after = ("" if is_unspaced(end) else " " for end in (part[0], part[-1]))
    return f"{before}{part}{after}" in f" {whole} "


class NameIndex:
    def __init__(self, objects: Sequence[SceneObject]) -> None:
        ranked = sorted(
            (
                (name != item.name, not item.is_building, ("polygon", "line", "point").index(item.kind), position, name)
                for position, item in enumerate(objects)
                for name in (item.name, *map(item.tags.get, OTHER_NAMES))
                if name
            ),
        )
        self._bearers: dict[str, list[int]] = {}  # buildings first
        for *_, position, name in ranked:
            bearers = self._bearers.setdefault(name_key(name), [])
            if position not in bearers[-1:]:
                bearers.append(position)
        self._keys = list(self._bearers)

    def exact(self, text: str) -> list[int]:
        return self._bearers.get(name_key(text), [])

    def matches(self, text: str) -> list[tuple[int, list[int]]]:
        """Each matching name's grade and the positions of its bearers, best first."""
        key = name_key(text)
        grades = {}
        for name, score, _ in process.extract(key, self._keys, scorer=fuzz.ratio, limit=20, score_cutoff=REMOTE):
            is_slip = score >= SLIP and _marks(name) == _marks(key)
            grades[name] = (SLIP if is_slip else REMOTE, score)
        for name in self._keys:
            if _contains(name, key):
                grades[name] = (EXACT if name == key else PARTIAL, 100 * len(key) / len(name))
        return [(grades[name][0], self._bearers[name]) for name in sorted(grades, key=grades.__getitem__, reverse=True)]

    def mentioned(self, text: str) -> list[int]:
        """The objects that a sentence names, in its order. A name within a longer one does not count."""
        sentence = name_key(text)
        found = []
        for name in sorted((name for name in self._keys if _contains(sentence, name)), key=len, reverse=True):
            if len(name) > 1 and not name.isdigit() and _contains(sentence, name):
                found.append((sentence.index(name), self._bearers[name][0]))
                sentence = sentence.replace(name, "#" * len(name))
        return [position for _, position in sorted(found)]
