"""``python -m bayesadapt``."""

from bayesadapt.cli import main

main(prog_name="bayesadapt")
