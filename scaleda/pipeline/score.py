"""Batch scoring: a model and an input to a published folder of scores."""

import logging
import time
from datetime import UTC, datetime

from scaleda.data.labels import LabelFiles
from scaleda.data.publishing import Output
from scaleda.data.storage import Location
from scaleda.engines.resources import Resources
from scaleda.pipeline.embed import source_for
from scaleda.pipeline.inputs import Input
from scaleda.pipeline.models import Opened
from scaleda.pipeline.parallel import map_shards, one_cluster
from scaleda.records import fingerprint
from scaleda.scoring.scorer import Options, Scorer, check_options
from scaleda.scoring.shards import ScoreShard, ScoresManifest

log = logging.getLogger(__name__)


def score(
    opened: Opened,
    rows: Input,
    out: Location,
    resources: Resources,
    options: Options,
    overwrite: bool = False,
) -> ScoresManifest:
    started, model = time.monotonic(), opened.model
    check_options(model, options)
    given = rows.dataset()
    content = (
        given.manifest.fingerprint if given else rows.tables_for(model, labels=False).fingerprint()
    )
    request = fingerprint(opened.name, model.fingerprint, content, options)
    output = Output.claim(out, ScoresManifest, request, overwrite)
    if output.is_published:
        log.info("%s already holds these scores.", out)
        return ScoresManifest.read(out)

    dataset = rows.for_model(model, output.staging / "dataset", resources.workers, labels=False)
    output.keep_only(dataset.manifest.fingerprint)
    scorer = Scorer(model, dataset.manifest.types, options)
    with one_cluster(resources):
        task = ScoreShard(scorer, source_for(model, dataset, LabelFiles(), resources), output)
        counts = list(map_shards(task, len(dataset), resources))
    for name in dataset.manifest.files:
        if name.startswith("rejected/"):
            output.file(name).write((dataset.folder / name).read())
    output.publish(
        ScoresManifest(
            model=opened.name,
            model_version=opened.version,
            model_fingerprint=model.fingerprint,
            dataset=dataset.manifest.fingerprint,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - started, 3),
            rows=sum(count.rows for count in counts),
            groups=sum(count.groups for count in counts),
            no_evidence=sum(count.no_evidence for count in counts),
            cut=sum(count.cut for count in counts),
            rejected=dataset.manifest.rejected,
        )
    )
    return ScoresManifest.read(out)
