"""Every model, by the name that the command line uses."""

from typing import Any

from qlassify.core.errors import check_choice
from qlassify.models.base import Classifier
from qlassify.models.classical import LogisticClassifier, MLPClassifier, SVMClassifier
from qlassify.models.photonic import PhotonicClassifier
from qlassify.models.settings import resolve

MODELS: dict[str, type[Classifier]] = {
    model.name: model
    for model in [PhotonicClassifier, LogisticClassifier, MLPClassifier, SVMClassifier]
}


def make_model(name: str, /, **settings: Any) -> Classifier:
    """An unfitted estimator. `qlassify models` lists the names and their settings.

    >>> make_model("photonic", head="modular", random_state=0)
    PhotonicClassifier(head='modular', random_state=0)
    """
    kind = MODELS[check_choice("The model", name, MODELS)]
    for key in settings:
        check_choice(f"A setting of {name}", key, kind().get_params())
    model = kind(**settings)
    resolve(model)  # a wrong value is better reported now than after the data have loaded
    return model
