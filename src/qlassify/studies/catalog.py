"""Every study, by the name that the command line uses."""

from qlassify.studies import iris
from qlassify.studies.study import Study

STUDIES = {
    "iris": Study("Iris: from photon patterns to classes", iris.experiments),
}
