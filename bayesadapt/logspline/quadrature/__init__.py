"""The quadrature engine: exact chain, mode-centred and particle filter."""
