"""Chooses the layout for a format version."""

from recorder.meta.format.layouts.base import Layout
from recorder.meta.format.layouts.v2 import LayoutV2
from recorder.meta.format.layouts.v3 import LayoutV3


def layout_type(version: str) -> type[Layout]:
    return LayoutV3 if version == "v3.0" else LayoutV2
