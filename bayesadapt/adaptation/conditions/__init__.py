"""The conditions of the talk's theorems, as numbers."""
