"""A bounded map of a repository, so that an agent spends few turns searching."""

import math
import re
from collections import Counter, defaultdict

_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_CROWD = 20


def repository_map(paths: list[str], task: str, limit: int) -> str:
    """Every file if they fit. Otherwise the folders, the files named most like the task, and
    those nearest the root, where entry points and the main tests are."""
    if len(paths) <= limit and len(whole := _by_folder(paths)) <= limit:
        return whole
    direct = Counter(path.rpartition("/")[0] for path in paths)
    sizes: Counter[str] = Counter()
    for folder, count in direct.items():
        parts = folder.split("/")[:3] if folder else []
        sizes.update({"/".join(parts[: depth + 1]) + "/": count for depth in range(len(parts))})
    siblings = Counter(folder[:-1].rpartition("/")[0] for folder in sizes)
    # Dozens of folders side by side, deep down, are one for each case of something.
    listed = [f for f in sizes if f.count("/") < 3 or siblings[f[:-1].rpartition("/")[0]] <= _CROWD]
    listed.sort(key=lambda folder: (folder.count("/"), -sizes[folder]))
    folders = _fitting([f"{folder} ({sizes[folder]})" for folder in listed], limit // 4)
    related = _fitting(_most_related(paths, task), limit // 6)
    shallow = [path for path in paths if path.count("/") < 2]
    shallow.sort(key=lambda path: (path.count("/"), -sizes[path.rpartition("/")[0] + "/"]))
    names = _fitting([path.rpartition("/")[2] for path in shallow], limit // 2)
    return "\n".join(
        [
            f"{len(paths):,} files. Folders, with their file counts:",
            *sorted(folders),
            "Some files, near the root or named like the task:",
            _by_folder(sorted({*shallow[: len(names)], *related})),
        ]
    )


def _by_folder(paths: list[str]) -> str:
    names: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        names[folder].append(name)
    return "\n".join(f"{folder or '.'}/: {' '.join(each)}" for folder, each in names.items())


def _most_related(paths: list[str], task: str) -> list[str]:
    """A word that few paths share with the task says more than one that many do."""
    wanted = _words(task)
    # Few paths hold any of the words, and looking for them is much cheaper than splitting each.
    holds_one = re.compile("|".join(wanted) or "$^").search
    likely = (path for path in paths if holds_one(path.lower()))
    shared = {path: words for path in likely if (words := _words(path) & wanted)}
    frequency = Counter(word for words in shared.values() for word in words)
    weight = {word: math.log(len(paths) / count) for word, count in frequency.items()}

    def score(path: str) -> float:
        """A long name holds some word by chance, so it counts by the share that matches."""
        return sum(map(weight.__getitem__, shared[path])) / len(_words(path))

    return sorted(shared, key=lambda path: (-score(path), len(path)))


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)}


def _fitting(lines: list[str], limit: int) -> list[str]:
    kept = []
    for line in lines:
        limit -= len(line) + 3
        if limit < 0:
            break
        kept.append(line)
    return kept
