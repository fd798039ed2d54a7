"""python -m benchmarks.fit_main_content --data FOLDER writes the weights that score blocks. It needs numpy.

It follows the gradient of the pages' mean F-score, where each block counts by its chance of being kept.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np
from turbohtml import Text

from benchmarks import wcxb
from bombyx.html import parsing
from bombyx.html.decoding import Source
from bombyx.html.main_content.features import Layout
from bombyx.html.main_content.pruning import PRIOR, WEIGHTS

STEPS, RATE = 100, 0.15
L1, L2 = 0.02, 0.01
SMOOTHING = 0.2
"""How hard the weights of neighbouring bands are pulled together."""
RECALL = 0.8
"""The F-score's beta squared. It is under 1 because the rules that spare blocks already favour recall."""


def runs(words, length):
    return list(zip(*(words[start:] for start in range(length)), strict=False))


def right_words(texts, main_text):
    """How many words of each text are main content, by runs of three. Copies of a run share its credit."""
    lengths = (1, 2, 3)
    wanted = Counter(run for length in lengths for run in runs(main_text, length))
    shown = Counter(run for length in lengths for words in texts for run in runs(words, length))
    for words in texts:
        own = runs(words, min(3, len(words)))
        yield len(words) * sum(min(1, wanted[run] / shown[run]) for run in own) / max(len(own), 1)


def neighbours(columns):
    """The pairs of features that differ by one band of one measure."""
    for feature, column in columns.items():
        for place, value in enumerate(feature):
            if (
                type(value) is int
                and (higher := (*feature[:place], value + 1, *feature[place + 1 :])) in columns
            ):
                yield column, columns[higher]


class Examples:
    """Every block of every page, as columns."""

    def __init__(self, pages):
        self.features = {}
        blocks, marks, right = [], [], []
        for number, page in enumerate(pages):
            layout, texts = Layout(parsing.tree(Source(page.body, "text/html; charset=utf-8"))), []
            waiting = [(layout.root, [], 0, 0)]
            while waiting:
                block, features, parent, depth = waiting.pop()
                row, element = len(blocks), block.elements[0]
                marks += [(row, self.features.setdefault(each, len(self.features))) for each in features]
                if block.parts:
                    suspects = dict(layout.suspects(block))
                    waiting += [(part, suspects.get(part, []), row, depth + 1) for part in block.parts]
                    texts.append(wcxb.words(" ".join(node.data for node in element if type(node) is Text)))
                else:
                    texts.append(wcxb.words(element.to_text()))
                blocks.append((number, parent, depth, bool(features), len(texts[-1])))
            right += right_words(texts, wcxb.words(page.main_text))
        self.page, self.parent, depths, self.is_suspect, self.words = np.array(blocks).T
        self.levels = [np.flatnonzero(depths == depth) for depth in range(1, depths.max() + 1)]
        self.rows, self.columns = np.array(marks).T
        self.right = np.array(right)
        self.lower, self.higher = np.array(list(neighbours(self.features))).T

    def by_page(self, values):
        return np.bincount(self.page, values)[self.page]

    def gradient(self, weights):
        odds = PRIOR + np.bincount(self.rows, weights[self.columns], len(self.page))
        own = np.where(self.is_suspect, 1 / (1 + np.exp(-odds)), 1)
        chance = own.copy()
        for level in self.levels:
            chance[level] *= chance[self.parent[level]]
        divisor = self.by_page(chance * self.words + RECALL * self.right) + 1
        gain = chance * (self.right - self.words * self.by_page(chance * self.right) / divisor)
        gain *= (1 + RECALL) / divisor
        for level in reversed(self.levels):
            np.add.at(gain, self.parent[level], gain[level])
        gradient = np.bincount(self.columns, (gain * (1 - own))[self.rows]) - L2 * weights
        pull = SMOOTHING * (weights[self.higher] - weights[self.lower])
        np.add.at(gradient, self.lower, pull)
        np.subtract.at(gradient, self.higher, pull)
        return gradient


def fit(examples):
    """Adam, with a step towards zero that leaves idle features out."""
    weights, mean, square = np.zeros((3, len(examples.features)))
    for step in range(1, STEPS + 1):
        gradient = examples.gradient(weights)
        mean = 0.8 * mean + 0.2 * gradient
        square = 0.95 * square + 0.05 * gradient**2
        rate = RATE * min(1, 2.2 - 2 * step / STEPS) / (np.sqrt(square / (1 - 0.95**step)) + 0.02)
        weights += rate * mean / (1 - 0.8**step)
        weights = np.sign(weights) * np.maximum(abs(weights) - rate * L1, 0)
    return dict(zip(examples.features, weights, strict=True))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit_main_content", epilog=wcxb.CREDIT)
    parser.add_argument("--data", type=Path, required=True, help=wcxb.DATA_HELP)
    pages = [page for page in wcxb.pages(parser.parse_args().data) if not page.set_aside]
    tables = {}
    for (name, *values), weight in fit(Examples(pages)).items():
        if tenths := round(weight * 10):
            tables.setdefault(name, {})[" ".join(map(str, values))] = tenths
    lines = [f'"{name}": {json.dumps(tables[name], sort_keys=True)}' for name in sorted(tables)]
    WEIGHTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{sum(map(len, tables.values()))} weights from {len(pages)} pages are in {WEIGHTS}\n{wcxb.CREDIT}")


if __name__ == "__main__":
    main()
