"""Selection among density estimates."""
