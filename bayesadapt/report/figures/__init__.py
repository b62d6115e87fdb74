"""The kinds of figure. Each makes a small table from the results, and is drawn from that alone."""
