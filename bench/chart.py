"""Draws the README's chart from the tables of docs/performance.md."""

from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
COLOURS = {"w8a8": "#0072b2", "w8a16": "#56b4e9", "Float32": "#e69f00"}
# For each machine, precision and model, the ratio on one thread.
Ratios = dict[str, dict[str, dict[str, float]]]


def read_ratios(page: str) -> Ratios:
    """A machine is a second-level heading, and a precision a third-level one over its table."""
    ratios: Ratios = defaultdict(lambda: defaultdict(dict))
    machine = precision = ""
    for line in page.splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if line.startswith("## "):
            machine, precision = line[3:], ""
        elif line.startswith("### "):
            precision = line[4:]
        elif precision in COLOURS and "Ratio" in cells:
            column = cells.index("Ratio")
        elif precision in COLOURS and line.startswith("| "):
            ratios[machine][precision][cells[0]] = float(cells[column])
    return ratios


def main() -> None:
    ratios = read_ratios((DOCS / "performance.md").read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "qairn", "font.size": 10})
    figure, panels = plt.subplots(
        1, len(ratios), sharex=True, sharey=True, figsize=(8.5, 4.2), layout="constrained"
    )
    for panel, (machine, precisions) in zip(panels, ratios.items(), strict=True):
        for index, (precision, models) in enumerate(precisions.items()):
            rows = np.arange(len(models)) + 0.28 * (index - 1)
            bars = panel.barh(rows, [*models.values()], 0.26, color=COLOURS[precision])
            bars.set_label(precision)
            panel.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        panel.set_yticks(range(len(models)), models)
        panel.axvline(1, color="black", linewidth=0.8, zorder=0)
        panel.set(title=machine, xmargin=0.1)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    figure.supxlabel(
        "Speed on one thread, where the faster of ONNX Runtime and OpenVINO is 1", size=10
    )
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
