"""One module for each demo; each ends with its ``LESSON``."""
