"""Plain YAML, in which a key may be given only once. PyYAML would keep the last and drop the rest."""

from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 1 << 20  # recipes and ESPnet's configs have a few kB


class _UniqueKeys(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                line = key.start_mark.line + 1
                if key.value in lines:
                    raise ValueError(
                        f"{key.value!r} is given twice, on lines {lines[key.value]} and {line}. Keep one"
                    )
                lines[key.value] = line
        return mapping


def load_yaml(source: str | Path) -> Any:
    """The value in a text or a file. Raises ValueError, with the cause on one line."""
    if isinstance(source, Path) and source.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 20} MB, too large for a file of settings")
    try:
        return yaml.load(source.read_bytes() if isinstance(source, Path) else source, _UniqueKeys)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from error
