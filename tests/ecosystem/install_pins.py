"""Installs what a bundle's metadata asks for, as the zoo does."""

import json
import subprocess
import sys
from pathlib import Path

metadata = json.loads((Path(__file__).parents[2] / "swinbts_bundle/configs/metadata.json").read_text())
pins = {"torch": metadata["pytorch_version"], "monai": metadata["monai_version"], "numpy": metadata["numpy_version"]}
pins |= metadata["required_packages_version"]
wanted = [f"{name}=={pin}" for name, pin in pins.items()]
subprocess.run(["uv", "pip", "install", "--python", sys.executable, *wanted], check=True)
