from itertools import product

from packaging.specifiers import SpecifierSet

from slopguard.core.versions import satisfies

VERSIONS = ["0", "0.0.1", "1", "1.0", "1.0.0.1", "1.02", "1.2", "1.10", "2", "2.0rc1", "1!0.5"]
OPERATORS = ["<", "<=", ">", ">= ", "==", "!="]


def test_plain_numbers_compare_as_packaging_does():
    for version, operator, bound, more in product(VERSIONS, OPERATORS, VERSIONS, ["", ", <2"]):
        specifier = f"{operator}{bound}{more}"
        expected = SpecifierSet(specifier).contains(version, prereleases=True)
        assert satisfies(version, specifier) == expected, (version, specifier)
