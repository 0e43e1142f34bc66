"""Change single settings in the text of a YAML file, and leave all else in it as it is."""

import json
import re

import yaml

from mailfilter.errors import UserError


def text_of(data: bytes) -> str:
    return data.decode(yaml.reader.Reader(data).encoding or "utf-8").removeprefix("\ufeff")


def written_value(text: str, key: str) -> str | None:
    """As it stands in the file. A key in a section is written with a dot: tls.key."""
    node = _find(yaml.compose(text, yaml.SafeLoader), key.split("."))
    return text[node.start_mark.index : node.end_mark.index] if node else None


def spelled(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if re.fullmatch(r"[\w/][\w/.:-]*", text) else json.dumps(text)


def with_value(text: str, key: str, value: str) -> str:
    root, path = yaml.compose(text, yaml.SafeLoader), key.split(".")
    for depth in range(len(path), 0, -1):
        node = _find(root, path[:depth])
        if isinstance(node, yaml.MappingNode):
            return _added(text, node, path[depth:], value)
        if node:  # the value itself, or an empty section that is to hold it
            start, end = node.start_mark.index, node.end_mark.index
            space = "" if text[start - 1].isspace() else " "
            return text[:start] + space + _nested(path[depth:], value) + text[end:]
    if isinstance(root, yaml.MappingNode):
        return _added(text, root, path, value)
    if root and root.value:
        raise UserError("the settings file holds no `key: value` lines")
    return f"{text}\n{path[0]}: {_nested(path[1:], value)}\n"


def with_item(text: str, key: str, item: dict[str, str]) -> str:
    """Put a section first in the list under that key. Its values are spelled already."""
    root = yaml.compose(text, yaml.SafeLoader)
    node, pairs = _find(root, [key]), [f"{name}: {value}" for name, value in item.items()]
    line_end = "\r\n" if "\r\n" in text else "\n"
    if node is None or not isinstance(root, yaml.MappingNode):
        return with_item(with_value(text, key, "[]"), key, item)
    start, end = node.start_mark.index, node.end_mark.index
    if isinstance(node, yaml.MappingNode):
        raise UserError(f"`{key}` is no list; put a dash before its first line, and try again")
    is_empty = not isinstance(node, yaml.SequenceNode) or not node.value
    if isinstance(node, yaml.SequenceNode) and not is_empty and not node.flow_style:
        indent = line_end + " " * node.start_mark.column
        return f"{text[:start]}- {f'{indent}  '.join(pairs)}{indent}{text[start:]}"
    if not is_empty:
        return f"{text[: start + 1]}{{{', '.join(pairs)}}}, {text[start + 1 :]}"
    if root.flow_style:
        return with_value(text, key, f"[{{{', '.join(pairs)}}}]")
    indent = line_end + " " * (root.start_mark.column + 2)
    return f"{text[:start].rstrip(' ')}{indent}- {f'{indent}  '.join(pairs)}{text[end:]}"


def _find(node: yaml.Node | None, path: list[str]) -> yaml.Node | None:
    for name in path:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        node = next((value for key, value in pairs if key.value == name), None)
    return node


def _nested(path: list[str], value: str) -> str:
    return f"{{{path[0]}: {_nested(path[1:], value)}}}" if path else value


def _added(text: str, section: yaml.MappingNode, path: list[str], value: str) -> str:
    """As the section's first entry."""
    entry, start = f"{path[0]}: {_nested(path[1:], value)}", section.start_mark.index
    if section.flow_style:
        return f"{text[: start + 1]}{entry}, {text[start + 1 :]}"
    line_end = "\r\n" if "\r\n" in text else "\n"
    return f"{text[:start]}{entry}{line_end}{' ' * section.start_mark.column}{text[start:]}"
