"""Every study, by the name that the command line uses."""

from qlassify.studies import iris, mnist, plankton
from qlassify.studies.study import Study

STUDIES = {
    "iris": Study("Iris: from photon patterns to classes", iris.experiments),
    "mnist": Study("MNIST: three photonic models", mnist.experiments),
    "plankton": Study("Phytoplankton: quantum convolutions", plankton.experiments),
}
