"""The plot of docs/scale.md, from the recorded tables."""

from benchmarks.scale import projection, scoring, workers

_OURS, _PEERS = "#1f6fb4", "#9aa0a6"


def draw(results, folder):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style = {"svg.fonttype": "none", "svg.hashsalt": "scaleda", "font.size": 9}
    if scoring.FILES in results and workers.COSTS in results:
        with rc_context(style | {"axes.spines.top": False, "axes.spines.right": False}):
            figure = Figure((9.5, 3), layout="constrained")
            left, right = figure.subplots(1, 2)
            _scoring(left, results[scoring.FILES])
            _projection(right, results[workers.COSTS])
            figure.savefig(folder / "scale.svg", metadata={"Date": None})


def _scoring(axes, rows):
    bars = axes.barh(list(rows), [row["Times the word SVM"] for row in rows.values()], color=_OURS)
    axes.bar_label(bars, fmt="{:.1f}", padding=3)
    axes.axvline(1, color=_PEERS)
    axes.set(title="Scoring files, measured", xmargin=0.2, yinverted=True)
    axes.set_xlabel("Times scikit-learn's word SVM in memory")


def _projection(axes, costs):
    counts = [2**n for n in range(7)]
    seconds = [projection.step_seconds(costs, count) / count for count in counts]
    axes.loglog(counts, [seconds[0] / each for each in seconds], "--", label="texts")
    axes.loglog(counts, counts, ":", color=_PEERS, label="ideal")
    axes.set_xticks(counts, counts)
    axes.set_yticks(counts, counts)
    axes.minorticks_off()
    axes.set(title="Training, projected", xlabel="Machines", ylabel="Times one machine")
    axes.legend(frameon=False)
