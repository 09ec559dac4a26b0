"""Scores from a confusion matrix, whose rows are the true classes."""

import numpy as np

METRICS = ("accuracy", "precision", "recall", "f1", "specificity", "fpr", "fdr", "fnr")


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Count the pairs of class numbers."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def class_scores(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against the rest. A class that is never predicted has precision 0."""
    hits, actual, called = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    precision, recall = hits / called.clip(1), hits / actual.clip(1)
    fpr = (called - hits) / (matrix.sum() - actual).clip(1)
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * hits / (actual + called).clip(1),
        "specificity": 1 - fpr,
        "fpr": fpr,
        "fdr": 1 - precision,
        "fnr": 1 - recall,
    }


def scores(matrix: np.ndarray) -> dict[str, float]:
    """Accuracy, and the mean of each other metric over the classes that have rows."""
    present = matrix.sum(1) > 0
    means = {name: float(values[present].mean()) for name, values in class_scores(matrix).items()}
    return {"accuracy": float(matrix.trace() / matrix.sum()), **means}
