"""Packs the package and its library as a wheel, and prints the wheel's path.

usage: build_wheel.py LIBRARY FOLDER
"""

import base64
import hashlib
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
MACHINES = {"Advanced Micro Devices X86-64": "x86_64", "AArch64": "aarch64"}
GLIBC = re.compile(r"lib(c|dl|pthread|resolv)\.so\.\d+|ld-linux.*")


def platform_tag(library: Path) -> str:
    """Returns the oldest glibc that has all of the library's symbols, as PEP 600 writes it."""
    elf = subprocess.check_output(["readelf", "-hdVW", library], text=True, env=os.environ | {"LC_ALL": "C"})
    machine = MACHINES[re.findall(r"Machine: +(.*)", elf)[0]]
    minors = [int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", elf)]
    if minors and all(GLIBC.fullmatch(needed) for needed in re.findall(r"Shared library: \[(.*)\]", elf)):
        return f"manylinux_2_{max(minors)}_{machine}"
    return f"linux_{machine}"


def main() -> None:
    library, folder = map(Path, sys.argv[1:])
    project = tomllib.loads((HERE / "pyproject.toml").read_text())["project"]
    name, tag = f"{project['name']}-{project['version']}", f"py3-none-{platform_tag(library)}"
    sources = sorted([*HERE.glob("verbena/*.py"), HERE / "verbena/py.typed"])
    files = {f"verbena/{path.name}": path.read_bytes() for path in sources}
    files["verbena/libverbena.so.1"] = library.read_bytes()

    info = f"{name}.dist-info"
    files[f"{info}/LICENSE"] = (HERE / "../../LICENSE").read_bytes()
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
        f"Summary: {project['description']}\nLicense: {project['license']}\n"
        f"Requires-Python: {project['requires-python']}\n"
    ).encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: verbena\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = ""
    for path, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        record += f"{path},sha256={digest},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    wheel = folder / f"{name}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)  # with a fixed date, so that builds are the same
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    print(wheel)


if __name__ == "__main__":
    main()
