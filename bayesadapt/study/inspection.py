"""Look at a study without running it all: estimate its cost, or replay one cell."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from bayesadapt.protocols import Fit
from bayesadapt.settings import suggest
from bayesadapt.study import workers
from bayesadapt.study.block import Unit
from bayesadapt.study.definition import Study
from bayesadapt.study.manifest import manifest_of
from bayesadapt.study.records import Status
from bayesadapt.study.runner import Scheduler, memory_needed
from bayesadapt.study.sweeps import Entry

_SECOND_TRY_UNDER = 20.0


@dataclass(frozen=True)
class Cost:
    """An estimate for a whole study, from nothing."""

    fits: int
    cpu_seconds: float
    results_bytes: float
    worker_bytes: float
    failed_trials: int


def dry_run(study: Study | str | Path) -> Cost:
    """Time a replicate at each n for the first truth of each table, and store nothing."""
    study = study if isinstance(study, Study) else Study.from_file(study)
    planner, plan = Scheduler(study, manifest_of(study)["keys"]), study.plan
    groups, everyone = [entry.group for entry in study.truths], list(range(len(study.procedures)))
    seconds, failed, warm = 0.0, 0, False
    with workers.backend(1, None) as backend:
        for group, count in Counter(groups).items():
            for size in range(len(plan.n)):
                # The first replicate also pays for compilation and the truth's tables.
                for replicate in range(2):
                    start = time.perf_counter()
                    block = planner.block(groups.index(group), size, [replicate], everyone)
                    cells = backend.submit(block).result().cells
                    if warm and time.perf_counter() - start > _SECOND_TRY_UNDER:
                        break
                warm = True
                seconds += count * plan.replicates * cells["seconds"].sum()
                failed += int((cells["status"] >= Status.FAILED).sum())
    fits = len(groups) * len(everyone) * len(plan.n) * plan.replicates
    return Cost(fits, seconds, *memory_needed(study), failed)


def _named(entries: tuple[Entry, ...], name: str, role: str) -> Entry:
    known = {entry.name: entry for entry in entries}
    if name not in known:
        raise ValueError(f"the study has no {role} {name!r}. {suggest(name, known)}")
    return known[name]


def replay(
    study: Study | str | Path, truth: str, procedure: str, n: int, replicate: int = 0
) -> tuple[Fit, dict[str, float]]:
    """Recompute one cell in this process, where errors are raised and a debugger can follow."""
    study = study if isinstance(study, Study) else Study.from_file(study)
    if n not in study.plan.n:
        raise ValueError(f"the study has no n = {n:,}. Choose from: {list(study.plan.n)}.")
    entry = _named(study.procedures, procedure, "procedure")
    with threadpool_limits(1):
        unit = Unit(study.plan.seed, _named(study.truths, truth, "truth"), int(n), int(replicate))
        fit = unit.fit(entry)
        return fit, unit.score(entry, fit, study.losses)
