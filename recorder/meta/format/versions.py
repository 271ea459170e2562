"""Chooses the layout for a format version."""

from recorder.meta.format.layout import Layout
from recorder.meta.format.layout_v2 import LayoutV2
from recorder.meta.format.layout_v3 import LayoutV3


def layout_type(version: str) -> type[Layout]:
    return LayoutV3 if version == "v3.0" else LayoutV2
