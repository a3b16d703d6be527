import os
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parents[2]
config = globals()["config"]
config.name = "tensorspool"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(root / "test/lit")
config.test_exec_root = str(root / "build/test/lit")
package = Path(globals()["lit_config"].params.get("package", root / "python/tensorspool"))
tools = [package / "_bin", "/usr/lib/llvm-22/bin", config.environment["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, tools))
config.environment |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
config.environment["TENSORSPOOL_VERIFY"] = "1"
