"""Cheap models for testing comparisons. Workers import them, so they live in a module."""

import os
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class NearestMean(ClassifierMixin, BaseEstimator):
    """Predicts the class whose mean over `columns` is nearest. `log` gets a line for each fit."""

    def __init__(self, columns=(0,), log=None, fault=None):
        self.columns, self.log, self.fault = columns, log, fault

    def fit(self, X, y):
        if self.fault == "raise":
            raise RuntimeError("out of photons")
        if self.fault == "die":
            os._exit(1)
        if self.log:
            with Path(self.log).open("a") as stream:
                print(*X.index, file=stream)
        values, self.classes_ = np.asarray(X)[:, self.columns], np.unique(y)
        self.means_ = np.array([values[y == label].mean(0) for label in self.classes_])
        return self

    def predict(self, X):
        distances = ((np.asarray(X)[:, None, self.columns] - self.means_) ** 2).sum(2)
        return self.classes_[distances.argmin(1)]
