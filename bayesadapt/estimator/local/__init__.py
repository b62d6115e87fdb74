"""Log-splines whose smoothness varies from place to place, and their engine."""
