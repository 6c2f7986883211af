"""The plots of docs/scale.md, from the recorded tables."""

from benchmarks.scale import pipeline, projection, scoring, steps, training

_STEADY = "Time per item"
_OURS, _PEERS = "#1f6fb4", "#9aa0a6"


def draw(results, folder):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if pipeline.TITLE in results and pipeline.GROWTH in results:
        trained = {row: cells for row, cells in results[pipeline.TITLE].items() if "train" in row}
        results = results | {_STEADY: dict(sorted((trained | results[pipeline.GROWTH]).items()))}
    plots = {
        "scoring": [(_items, scoring.ITEMS), (_documents, scoring.DOCUMENTS)],
        "training": [(_quality, training.SUPERVISED), (_quality, training.UNSUPERVISED)],
        "scaling": [(_sizes, _STEADY), (_projection, steps.COSTS)],
    }
    style = {"svg.fonttype": "none", "svg.hashsalt": "scaleda", "font.size": 9}
    for name, panels in plots.items():
        if all(title in results for _, title in panels):
            with rc_context(style | {"axes.spines.top": False, "axes.spines.right": False}):
                figure = Figure((9.5, 3), layout="constrained")
                for axes, (panel, title) in zip(figure.subplots(1, 2), panels, strict=True):
                    axes.set_title(title)
                    panel(axes, results[title])
                figure.savefig(folder / f"{name}.svg", metadata={"Date": None})


def _colour(row):
    return _OURS if "scaleda" in row else _PEERS


def _bars(axes, rows, column):
    bars = axes.barh(list(rows), [r[column] for r in rows.values()], color=list(map(_colour, rows)))
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xlabel=f"{column}, one core", xticks=[], xmargin=0.2, yinverted=True)


def _items(axes, rows):
    _bars(axes, rows, "Items/s")


def _documents(axes, rows):
    _bars(axes, rows, "Documents/s")


def _quality(axes, rows):
    for row, cells in rows.items():
        (_, seconds), (measure, quality) = cells.items()
        axes.scatter(seconds, quality, color=_colour(row))
        axes.annotate(row, (seconds, quality), (5, 4), textcoords="offset points")
    axes.margins(0.3)
    axes.set(xlabel="Seconds, one core", ylabel=measure, xlim=0)


def _sizes(axes, rows):
    stages = list(dict.fromkeys(row.rsplit(", ", 1)[0] for row in rows))
    for shift, items, colour in zip((-0.2, 0.2), pipeline.SIZES, (_PEERS, _OURS), strict=True):
        times = [rows[f"{stage}, {items:,}"]["µs an item"] for stage in stages]
        places = [place + shift for place in range(len(stages))]
        axes.barh(places, times, 0.4, color=colour, label=f"{items:,} items")
    axes.set_yticks(range(len(stages)), stages)
    axes.set(xlabel="µs an item, without start-up", xmargin=0.35, yinverted=True)
    axes.legend(frameon=False)


def _projection(axes, costs):
    workers = [2**n for n in range(7)]
    for kind, each in costs.items():
        seconds = [projection.step_seconds(each, count) for count in workers]
        axes.loglog(workers, [seconds[0] / s for s in seconds], "--", label=kind)
    axes.loglog(workers, workers, ":", color=_PEERS, label="ideal")
    axes.set_xticks(workers, workers)
    axes.set_yticks(workers, workers)
    axes.minorticks_off()
    axes.set(title="A projection, not a measurement", xlabel="Workers", ylabel="Times 1 worker")
    axes.legend(frameon=False)
