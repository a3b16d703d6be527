"""The JSON that TensorFlow Serving's predict API takes and gives."""

import base64
import dataclasses
import json
from collections.abc import Callable
from typing import Any

import numpy as np

_BODIES = {"instances", "inputs"}


@dataclasses.dataclass
class Request:
    #: A dict by input, or the value of a model's only input.
    values: Any
    signature: str | None = None
    #: Whether it came as "instances", to which the answer is "predictions".
    in_rows: bool = False
    #: The whole object, where it has fields that Serving ignores.
    fields: dict[str, Any] | None = None

    def for_model(self, has_input: Callable[[str], bool]) -> "Request":
        """A bare object looks like a request where a model has an input named "inputs"."""
        others = (self.fields or {}).keys() - _BODIES
        return Request(self.fields, self.signature) if any(map(has_input, others)) else self


def _decode_object(pairs: list[tuple[str, Any]]) -> Any:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError(f"A name is given twice among {[name for name, _ in pairs]}")
    if fields.keys() == {"b64"} and isinstance(fields["b64"], str):
        digits = "".join(fields["b64"].split()).rstrip("=")
        return base64.b64decode(digits + "=" * (-len(digits) % 4), "-_", True)
    return fields


def parse_request(content: bytes) -> Request:
    """Also takes a bare value, or a bare object of inputs. Raises ValueError."""
    body = json.loads(content, object_pairs_hook=_decode_object)
    if not isinstance(body, dict) or not body.keys() & _BODIES:
        return Request(body)
    signature = body.pop("signature_name", None) or None
    if body.keys() >= _BODIES or not isinstance(signature, str | None):
        raise ValueError(
            f'Expected either "instances" or "inputs", and a signature\'s name, but got {list(body)}'
        )
    if "inputs" in body:
        return Request(body["inputs"], signature, False, body)
    rows = body["instances"]
    if not isinstance(rows, list):
        raise ValueError('"instances" must be a list')
    if rows and isinstance(rows[0], dict):
        for position, row in enumerate(rows):
            if not isinstance(row, dict) or row.keys() != rows[0].keys():
                raise ValueError(f"Instance {position} does not have the first one's inputs, {list(rows[0])}")
        rows = {name: [row[name] for row in rows] for name in rows[0]}
    return Request(rows, signature, True, body)


def _plain(key: str, array: np.ndarray) -> Any:
    """Nested lists. Strings go as base64 if they are no text, or the key asks for it as in Serving."""

    def encode(item: bytes) -> Any:
        is_text = not key.endswith("_bytes") and item.decode(errors="replace").encode() == item
        return item.decode() if is_text else {"b64": base64.b64encode(item).decode()}

    if array.dtype.kind == "c":
        raise ValueError(f"The output '{key}' is complex, which JSON cannot hold. Write a .npz file")
    if array.dtype.hasobject:
        return np.array([encode(item) for item in array.flat], object).reshape(array.shape).tolist()
    return array.tolist()


def format_response(outputs: dict[str, np.ndarray], in_rows: bool) -> bytes:
    columns = {key: _plain(key, array) for key, array in outputs.items()}
    sizes = {array.shape[:1] for array in outputs.values()}
    if in_rows and (len(sizes) > 1 or () in sizes):
        raise ValueError(
            'The outputs do not all have one row for each instance. Give "inputs" in place of "instances"'
        )
    body: Any = columns
    if len(columns) == 1:
        (body,) = columns.values()
    elif in_rows:
        body = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return json.dumps({"predictions" if in_rows else "outputs": body}, ensure_ascii=False).encode() + b"\n"
