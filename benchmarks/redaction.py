"""Whether redaction takes linear time on awkward text: `python -m benchmarks.redaction`.

Each text is one start and many copies of one piece. Ten times the text should take about ten times as long.
"""

import itertools
import time

from benchmarks.sdk import report
from trailbeam._call_trees.redaction import Redactor

STARTS = ["", "pin: ", "pin=", '"pin": ', "pin '", '"pin": [', "pin: x,", 'pin: x"', "<a", "identified by "]
PIECES = ["\\", " ", "a", "a.", '"', "[", ", a", "<a ", "<pin>", "<pin ", "://a:", "-u ", "name=", "'pin', "]
PIECES += ["identified with ", '"pin": <', "pin:\n ", "eyJ", "-----BEGIN ", "mysql -p'", "\\'", '://"}', "}"]
PIECES += ['://a:",', "://a:" + '",' * 30]
SHORT, LONG = 3_000, 30_000
# Quadratic time would give a ratio of 10.
TARGET = 3


def ns_per_character(start, piece, length):
    text, times = f"a@b {start}{piece * (length // len(piece))}", []
    for _ in range(3):
        began = time.thread_time_ns()
        Redactor((), (), lambda _: None).scrub(text, len(text))
        times.append(time.thread_time_ns() - began)
    return min(times) / len(text)


def main():
    costs = {
        text: (ns_per_character(*text, LONG), ns_per_character(*text, SHORT))
        for text in itertools.product(STARTS, PIECES)
    }
    worst = max(costs, key=lambda text: costs[text][0] / costs[text][1])
    print(f"worst of {len(costs)} texts: {worst[0]!r}, then copies of {worst[1]!r}")
    report("per character, at ten times the length", *costs[worst], "ns", TARGET)


if __name__ == "__main__":
    main()
