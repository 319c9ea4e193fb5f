"""Made-up projects of any size."""

import hashlib

from slopguard.store.catalogue import catalogue

BODY = "\n\ndef handle(order):\n    return [line.total for line in order if line.total > 0]\n" * 50


def publish(index, count):
    """Put that many projects on the index. As in real locks, most are ranked."""
    ranked = list(catalogue().ranked())
    names = [f"ledgerkit-part{n}" if n % 20 == 19 else ranked[n] for n in range(count)]
    for name in names:
        index.add_established(name)
    return names


def uv_lock(names, index, wheels=8):
    lines = ["version = 1", 'requires-python = ">=3.11"']
    for name in names:
        lines += ["", "[[package]]", f'name = "{name}"', 'version = "1.0"']
        lines += [f'source = {{ registry = "{index.url}" }}', "wheels = ["]
        for number in range(wheels):
            file = f"{name.replace('-', '_')}-1.0-cp3{number}-none-any.whl"
            digest = hashlib.sha256(file.encode()).hexdigest()
            url = f"{index.url}{digest}/{file}"
            lines.append(f'    {{ url = "{url}", hash = "sha256:{digest}", size = 9000 }},')
        lines.append("]")
    return "\n".join(lines) + "\n"
