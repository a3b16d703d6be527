"""Gives any bytes to `tensorspool run` as its inputs: JSON, .npy or .npz. A refusal is a ValueError."""

import contextlib
import pathlib
import sys
import tempfile
import warnings

import atheris

with atheris.instrument_imports(include=["tensorspool"]):
    import tensorspool
    from tensorspool import _array_files, _command, _serving

scratch = tempfile.TemporaryDirectory()
file = pathlib.Path(scratch.name, "inputs")


def model_that_returns(**dtypes):
    node = 'node {{ name: "{}" op: "Placeholder" attr {{ key: "dtype" value {{ type: {} }} }} }}'
    file.write_text("".join(node.format(*item) for item in dtypes.items()))
    return tensorspool.load(file, inputs=list(dtypes), outputs=list(dtypes))


models = [
    model_that_returns(x=dtype) for dtype in ("DT_FLOAT", "DT_UINT8", "DT_INT64", "DT_BOOL", "DT_STRING")
]
models.append(model_that_returns(x="DT_FLOAT", y="DT_STRING"))


def run(data):
    file.write_bytes(data)
    try:
        request = _array_files.read_inputs(file)
    except ValueError as error:
        assert str(file) in str(error)
        return
    for model in models:
        with contextlib.suppress(ValueError):
            results = model(dict(_command._feeds("", file, request.values, model)))
            _serving.format_response(results, request.in_rows)


warnings.simplefilter("ignore")
atheris.Setup(sys.argv, run)
atheris.Fuzz()
