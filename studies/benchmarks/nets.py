"""CPU seconds for one net's evidence and default draws, and its log size per cell."""

import time

import bayesadapt as ba

NETS = [("holder", level) for level in (0.5, 1, 1.5, 2)] + [("besov", 0.75), ("besov", 1)]


def main() -> None:
    truth = ba.LacunarySeries(0.75)
    print("space   α      n       cells  log size / cells  seconds")
    for space, smoothness in NETS:
        for n in (10**4, 10**6, 10**8):
            (candidate,) = ba.NetsBySmoothness(smoothness, space).candidates(n)
            net = candidate.model
            # Compiling, counting the paths and integrating the truth happen once per study.
            per_cell = net.log_size / net.cells
            net.lattice.gains(truth.draw(n, 0))
            ba.BracketNet(4, smoothness, space).posterior([0.5], rng=0)
            sample, start = truth.draw(n, 1), time.process_time()
            net.posterior(sample, rng=0)
            seconds = time.process_time() - start
            name = f"{space:7} {smoothness:<6} {n:<7.0e}"
            print(f"{name} {net.cells:<6} {per_cell:<17.2f} {seconds:.2f}")


if __name__ == "__main__":
    main()
