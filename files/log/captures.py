"""Text that was copied from the Arduino IDE's Serial Monitor, or printed for its Serial Plotter."""

import re
from collections import Counter

SAMPLE = 20_000  # characters from the start, which show the form of the text
TIMESTAMP = re.compile(r"(?m)^\d\d:\d\d:\d\d(?:\.\d+)? -> ?")  # the Monitor's own, which is when a line arrived
LABELLED_VALUE = re.compile(r"([A-Za-z_][^:,;\t ]*): ?([-+]?[\d.]+(?:[eE][-+]?\d+)?|nan)(?=[,;\s]|$)")
USUAL_SHARE = 0.1  # of the lines; a label that is rarer comes from a remark or a broken line


def as_table(text: str) -> tuple[str, int]:
    """The text as rows of cells, and the number of lines that were added above them. Other text stays as it is."""
    if " -> " in text[:SAMPLE]:
        text = TIMESTAMP.sub("", text)
    sample = [LABELLED_VALUE.findall(line) for line in text[:SAMPLE].splitlines() if line.strip()]
    if sum(len(pairs) >= 2 for pairs in sample) <= len(sample) / 2:
        return text, 0
    counts = Counter(label for pairs in sample for label, _ in pairs)
    labels = [label for label, count in counts.items() if count > USUAL_SHARE * len(sample)]
    rows = (dict(LABELLED_VALUE.findall(line)) for line in text.splitlines())
    # A line that was cut short stays short, so that it is found as it would be in any other log.
    lines = [",".join(row.get(label, "") for label in labels).rstrip(",") for row in rows]
    return "\n".join([",".join(labels), *lines]) + "\n" * text.endswith(("\n", "\r")), 1
