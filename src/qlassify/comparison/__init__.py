"""Fair comparisons: the same folds and seeds for every model, controls, and honest intervals."""
