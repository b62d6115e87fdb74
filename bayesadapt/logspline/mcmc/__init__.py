"""The MCMC engine: Hamiltonian and slice moves, with evidence by bridge sampling."""
