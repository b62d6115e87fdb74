"""Seconds from a slider's step to the new picture, in headless Chromium.

Each demo's first slider takes up to eight steps, with its other sliders at their costly ends.
CPU time is that of the server and the browser together; on a busy machine, read that column.
With ``--screenshots DIR`` it also saves each demo's opening page.
"""

import argparse
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from bayesadapt import demos

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
COSTLY = {"bias-variance": {"n": -1}, "contraction": {"assumed": 0}, "gibbs": {"n": -1}}
STEPS = 8
# One promise in the page: polling from outside would add its own delay and work.
NEXT_PICTURE = """(text) => new Promise(resolve => {
    const look = () => {
        const image = [...document.images].find(image => (image.alt + ",").includes(text));
        if (image) image.decode().then(() => requestAnimationFrame(() => setTimeout(resolve)));
        else setTimeout(look, 10);
    };
    look();
})"""


def cpu_seconds() -> float:
    children = [child for child in psutil.Process().children(True) if child.name() != "node"]
    return sum(sum(child.cpu_times()[:2]) for child in children)


def move(page: Page, name: str, key: str, keystroke: str, index: int) -> tuple[float, float]:
    """Wall and CPU seconds until the picture for the control's new value is painted."""
    controls = demos.load(name).controls
    page.get_by_role("slider").nth(list(controls).index(key)).focus()
    cpu, start = cpu_seconds(), time.perf_counter()
    page.keyboard.press(keystroke)
    page.evaluate(NEXT_PICTURE, f"{controls[key].label}: {controls[key].values[index]},")
    return time.perf_counter() - start, cpu_seconds() - cpu


def measure(page: Page, name: str) -> np.ndarray:
    for key, end in COSTLY.get(name, {}).items():
        move(page, name, key, "End" if end else "Home", end)
    key, control = next(iter(demos.load(name).controls.items()))
    steps = range(2, min(STEPS, len(control.values)) + 1)
    times = [move(page, name, key, "End", -1)]
    return np.array(times + [move(page, name, key, "ArrowLeft", -step) for step in steps])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshots", type=Path, metavar="DIR")
    folder = parser.parse_args().screenshots
    command = [sys.executable, "-m", "bayesadapt", "demo", "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            line = next(line for line in server.stdout if line.startswith("Serving"))
            root = re.search(r"http\S+", line)[0]
            path = shutil.which("chromium")
            browser = playwright.chromium.launch(executable_path=path, args=FLAGS.split())
            page = browser.new_page(viewport={"width": 1200, "height": 1200})
            page.set_default_timeout(120_000)
            print("demo           wall: median  most   CPU: median  most")
            for name in demos.NAMES:
                page.goto(f"{root}?demo={name}")
                page.get_by_role("heading", name="Exercises").wait_for()
                page.wait_for_load_state("networkidle")
                if folder:
                    page.screenshot(path=folder / f"{name}.png")
                wall, cpu = measure(page, name).T
                cells = (f"{np.median(times):13.2f} {times.max():5.2f}" for times in (wall, cpu))
                print(f"{name:13}", *cells, flush=True)
        finally:
            server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
