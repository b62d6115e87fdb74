"""Time every feature at a small size, a usual one and ten times that. Prints Markdown.

Python: CPU time of one replicate (sample, fit and losses) in a process that has done another.
Command: CPU time and peak memory of a fresh ``bayesadapt replay``. Arguments select rows by name.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bayesadapt as ba

SPLINES, POINTS, FEW = (10**3, 10**8, 10**9), (200, 5000, 50_000), (10**3, 10**5, 10**6)
HOLDER, MARGIN = 'kind = "holder", smoothness = 1.3, amplitude = 0.8', 'kind = "margin", margin = 2'
NORMALS, ONE_MODEL = 'kind = "normal-mixture"', 'kind = "bayes", smoothness = 2'
# Name: truth, procedure, sizes and losses.
CASES = {
    **{
        f"{prior} prior": (HOLDER, f'kind = "bayes", prior = "{prior}"', SPLINES, "")
        for prior in ("flat", "grid", "sparse", "huang")
    },
    "flat prior, huge n": (HOLDER, 'kind = "bayes"', (10**10, 10**11, 10**12), ""),
    "MCMC engine": (HOLDER, 'kind = "bayes", engine = "mcmc"', SPLINES, ""),
    "models by dimension": (HOLDER, 'kind = "bayes", family = "dimension"', SPLINES, ""),
    "countable family": (HOLDER, 'kind = "bayes", family = "countable"', SPLINES, ""),
    "bracket nets": ('kind = "lacunary"', 'kind = "bayes", family = "nets"', FEW, ""),
    "Dirichlet mixtures": (
        NORMALS,
        'kind = "bayes", family = "mixture-cases"',
        (10, 300, 3000),
        "",
    ),
    "conditions": (HOLDER, 'kind = "conditions", smoothness = [1, 1.3, 2]', FEW, ""),
    **{
        kind: (HOLDER, f'kind = "{kind}"', SPLINES, "")
        for kind in ("penalised", "hold-out", "cross-validation", "oracle", "pac-bayes")
    },
    "histogram": ('kind = "scipy"', 'kind = "histogram"', POINTS, ""),
    "pac-bayes-classifier": (MARGIN, 'kind = "pac-bayes-classifier"', SPLINES, ""),
    "erm": (MARGIN, 'kind = "erm"', SPLINES, ""),
    "adaptive estimator": ('kind = "marron-wand", number = 12', 'kind = "adaptive"', POINTS, ""),
    "coverage loss": (HOLDER, 'kind = "bayes"', SPLINES, 'losses = ["coverage"]'),
    "log-spline truth": ('kind = "log-spline"', ONE_MODEL, SPLINES, ""),
    "user's truth": ('kind = "density", function = "numpy:exp"', ONE_MODEL, SPLINES, ""),
}


def command(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak MB of one command. A tiny parent keeps our own memory out of it."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)"
    )
    line = [
        sys.executable,
        "-c",
        launcher,
        sys.executable,
        "-m",
        "bayesadapt",
        *map(str, arguments),
    ]
    seconds, megabytes = subprocess.check_output(line).split()
    return float(seconds), float(megabytes)


def cpu_seconds(function, *arguments) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def show(name: str, sizes, python: list[float], commands: list[tuple[float, float]]) -> None:
    cells = [
        ", ".join(f"{size:.0e}".replace("e+0", "e").replace("e+", "e") for size in sizes),
        ", ".join(f"{float(f'{1e3 * seconds:.2g}'):g}" for seconds in python),
        ", ".join(f"{seconds:.1f}" for seconds, _ in commands),
        ", ".join(f"{megabytes:.0f}" for _, megabytes in commands),
    ]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def replicates(name: str) -> None:
    truth, procedure, sizes, losses = CASES[name]
    text = f"seed = 77\nn = {list(sizes)}\n{losses}\ntruths.t = {{ {truth} }}\n"
    Path("case.toml").write_text(f"{text}procedures.p = {{ {procedure} }}\n")
    study, python = ba.Study.from_file("case.toml"), []
    for n in sizes:
        first = cpu_seconds(ba.replay, study, "t", "p", n, 0)
        python.append(
            cpu_seconds(ba.replay, study, "t", "p", n, 1) if first < 3 or not python else first
        )
    show(name, sizes, python, [command("replay", "case.toml", "t", "p", n, 1) for n in sizes])


def fit_command() -> None:
    python, commands, sizes = [], [], (200, 10**5, 10**6)
    for n in sizes:
        x = np.random.default_rng(77).gamma(3, size=n)
        np.savetxt("data.csv", x, fmt="%.7g", header="x", comments="")
        python.append(min(cpu_seconds(ba.AdaptiveDensity().fit, x) for _ in range(2)))
        commands.append(command("fit", "data.csv", "--out", "fit"))
    show("`fit`", sizes, python, commands)


def plot_command() -> None:
    python, commands, sizes = [], [], []
    for count in (2, 10, 100):
        options = {
            "truths": {"t": ba.HolderSeries()},
            "procedures": dict.fromkeys("abc", ba.Bayes([2, 3])),
        }
        results = ba.run(ba.Study(n=[1e3, 1e4, 1e6], replicates=count, **options), "run", jobs=1)
        sizes.append(results.status.size)
        python.append(cpu_seconds(ba.write_report, results, "run"))
        commands.append(command("plot", "run"))
    show("`plot`: figures, tables and report (fits)", sizes, python, commands)


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    others = {
        "fit": fit_command,
        "plot": plot_command,
        "help": lambda: show("`--help`", [], [], [command("--help")]),
    }
    print("| Feature | n | Python, ms | Command, s | Command, MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for row in sys.argv[1:] or [*CASES, *others]:
            others[row]() if row in others else replicates(row)
