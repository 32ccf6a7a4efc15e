"""The pages under docs/, whose examples the tests run."""

import re
import textwrap

from tests.support.project import SOURCE


def page(name):
    return (SOURCE.parent / "docs" / name).read_text("utf-8")


def yaml_blocks(text):
    return [*map(textwrap.dedent, re.findall(r"^ *```yaml\n(.*?)^ *```", text, re.M | re.S))]
