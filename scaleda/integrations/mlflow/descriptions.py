"""What MLflow's UI says of a version: its figures beside the champion's and the baselines'."""

from scaleda.artifact.saved_model import SavedModel
from scaleda.evaluation.counts import TITLES
from scaleda.integrations.mlflow import history, store
from scaleda.integrations.mlflow.versions import Version


def describe_version(version: Version, champion: Version | None, model: SavedModel) -> None:
    """Write the description of a new version, as Markdown. It holds none of the user's text."""
    manifest, held = model.manifest, model.manifest.validation
    lines = [
        f"A {manifest.model} model of {len(model.topics):,} topics, trained on "
        f"{manifest.stats.rows:,} rows."
    ]
    with store.connect() as client:
        if held:
            rows = {f"This version ({version.number})": held.model}
            if champion and champion.number != version.number:
                other = client.get_model_version(version.name, champion.number)
                rows[f"Champion then ({champion.number})"] = history.held_out(client, other)
            rows |= {"Linear baseline": held.linear or {}, "Constant answer": held.constant}
            lines += ["", f"By {held.method} on {held.count:,} {held.level}:", "", *_table(rows)]
            lines += [
                "",
                "Each version is measured on rows that its own training held out. "
                "`scaleda promote` compares two on the same rows.",
            ]
        client.update_model_version(version.name, version.number, "\n".join(lines))


def _table(rows: dict[str, dict[str, float]]) -> list[str]:
    metrics = [name for name in TITLES if any(name in row for row in rows.values())]
    cells = [["Model", *map(TITLES.__getitem__, metrics)], ["---"] * (1 + len(metrics))]
    for title, row in rows.items():
        cells.append([title, *(f"{row[m]:.4f}" if m in row else "not measured" for m in metrics)])
    # MLflow's tables have no padding of their own.
    padded = [[cell + "&emsp;" * (cell != "---") for cell in line] for line in cells]
    return [f"| {' | '.join(line)} |" for line in padded]
