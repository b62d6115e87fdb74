"""The quadrature engine: exact and windowed chains, mode-centred and particle filter."""
