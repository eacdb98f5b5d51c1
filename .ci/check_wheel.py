"""Hold a wheel to the files that git tracks: setuptools silently drops subpackages and data that are not listed."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

folders = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
expected = {
    package.replace(".", "/") + name.removeprefix(folder)
    for package, folder in folders.items()
    for name in subprocess.check_output(["git", "ls-files", folder], text=True).splitlines()
}
packed = {name for name in zipfile.ZipFile(sys.argv[1]).namelist() if ".dist-info/" not in name}
if packed != expected:
    sys.exit(f"Missing from the wheel: {sorted(expected - packed)}. Not tracked: {sorted(packed - expected)}.")
print(f"The wheel holds all {len(expected)} files, and no others.")
