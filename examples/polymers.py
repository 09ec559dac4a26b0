"""From SMILES to an optical-gap class, then on a processor: `python examples/polymers.py FILE`.

The file has the columns `smile` and `gap_extrapolated`. It needs the `molecules` and `perceval` extras.
"""

import sys

import pandas as pd
from sklearn.model_selection import train_test_split

import qlassify as ql

training, test = train_test_split(pd.read_csv(sys.argv[1]), test_size=0.2, random_state=0)
model = ql.make_model("polymer", bins=[0.4, 1.6, 4.0], labels=["NIR", "VIS"], random_state=0)
model.fit(training["smile"], training["gap_extrapolated"])
print(f"Held-out accuracy {model.score(test['smile'], test['gap_extrapolated']):.3f}")

few = test["smile"][:5]
print("Simulated:  ", *model.predict(few))
print("On Perceval:", *ql.run_on(model, "local", shots=50_000).predict(few))
