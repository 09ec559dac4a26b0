"""The photonic QNN on the Perceval Quest's digits: `python examples/mnist.py [FOLDER]`.

Without a folder the images are downloaded, which needs the `download` extra.
"""

import sys
from pathlib import Path

import qlassify as ql
from qlassify.data.mnist import load_part

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else None
training, test = load_part("quest_train", folder), load_part("quest_val", folder)
for preset in "paper", "default":
    model = ql.make_model("photonic-qnn", preset=preset, random_state=0).fit(*training)
    print(f"{preset}: {model.n_parameters:,} parameters, accuracy {model.score(*test):.3f}")
