"""Build message packages for ROS from wheels, with ROS's own generators, as CMake would.

With no arguments, vision_msgs 4 goes into the running virtual environment, with the messages that
the verifier and its tests use, and with upstream's type hashes. Other packages go into a folder of
their own, whose `python` then belongs on PYTHONPATH.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import rosidl_adapter
import rosidl_generator_c
import rosidl_generator_py
import rosidl_generator_type_description
import rosidl_typesupport_c
import rosidl_typesupport_fastrtps_c
import rosidl_typesupport_introspection_c

from ctx_verifier.messages.definitions import DEFINITIONS

FASTRTPS = "rosidl_typesupport_fastrtps_c"
INTROSPECTION = "rosidl_typesupport_introspection_c"
TYPE_SUPPORTS = [FASTRTPS, INTROSPECTION]
ROS = Path(sys.prefix)
ROS_PACKAGES = ["builtin_interfaces", "std_msgs", "geometry_msgs", "sensor_msgs"]


class Package:
    """One package's definitions by name, and where it goes. It may use the `earlier` ones."""

    def __init__(
        self,
        name: str,
        definitions: Mapping[str, str],
        prefix: Path,
        modules: Path,
        earlier: Sequence["Package"] = (),
    ) -> None:
        self.name, self.definitions, self.prefix, self.earlier = name, definitions, prefix, earlier
        self.share, self.module = prefix / "share" / name, modules / name
        self.extension = self.module / f"{name}_s__rosidl_typesupport_c.so"

    def build(self, folder: Path) -> None:
        """`folder` takes the generated sources, beside those of the earlier packages."""
        for old in (self.share, self.module):
            shutil.rmtree(old, ignore_errors=True)
        sources = folder / self.name
        self.write_interfaces()
        self.generate_sources(sources)
        self.install_module(sources)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            units = [*sources.rglob("*.cpp"), *sources.rglob("*.c")]
            self.link(list(pool.map(partial(compile_source, folder), units)))
        self.register()

    def write_interfaces(self) -> None:
        (self.share / "msg").mkdir(parents=True)
        for name, definition in self.definitions.items():
            path = Path(f"msg/{name}.msg")
            (self.share / path).write_text(definition)
            with redirect_stdout(io.StringIO()):
                rosidl_adapter.convert_to_idl(self.share, self.name, path, self.share)

    def generate_sources(self, sources: Path) -> None:
        share, names = self.share, self.definitions
        includes = {name: ROS / "share" / name for name in ROS_PACKAGES}
        includes |= {package.name: package.share for package in self.earlier}

        def arguments(generator: str, output: Path = sources) -> str:
            path = sources.parent / f"{generator}.json"
            content = {
                "package_name": self.name,
                "output_dir": str(output),
                "template_dir": str(ROS / "share" / generator / "resource"),
                "target_dependencies": [],
                "idl_tuples": [f"{share}:msg/{name}.idl" for name in names],
                "include_paths": [f"{name}:{folder}" for name, folder in includes.items()],
                "ros_interface_files": [f"{share}/msg/{name}.msg" for name in names],
                "type_description_tuples": [f"msg/{n}.idl:{share}/msg/{n}.json" for n in names],
            }
            path.write_text(json.dumps(content))
            return str(path)

        rosidl_generator_type_description.generate_type_hash(
            arguments("rosidl_generator_type_description", share)
        )
        rosidl_generator_c.generate_c(arguments("rosidl_generator_c"))
        rosidl_typesupport_c.generate_c(arguments("rosidl_typesupport_c"), TYPE_SUPPORTS)
        rosidl_typesupport_fastrtps_c.generate_typesupport_fastrtps_c(arguments(FASTRTPS))
        rosidl_typesupport_introspection_c.generate_c(arguments(INTROSPECTION))
        rosidl_generator_py.generate_py(arguments("rosidl_generator_py"), ["rosidl_typesupport_c"])

        for generator in ["rosidl_generator_c", *TYPE_SUPPORTS]:
            for template in (ROS / "share" / generator / "resource").glob("*visibility_*.h.in"):
                header = template.read_text().replace("@PROJECT_NAME@", self.name)
                header = header.replace("@PROJECT_NAME_UPPER@", self.name.upper())
                (sources / "msg" / template.stem).write_text(header)

    def link(self, objects: list[str]) -> None:
        libraries = ["fastcdr", "rcutils", "rmw", "rosidl_runtime_c", "rosidl_typesupport_c"]
        libraries += ["rosidl_typesupport_fastrtps_cpp", *TYPE_SUPPORTS]
        for generator in ["rosidl_generator_c", "rosidl_generator_py", *TYPE_SUPPORTS]:
            libraries += [f"{name}__{generator}" for name in ROS_PACKAGES]
        lib = self.prefix / "lib"
        lib.mkdir(exist_ok=True)
        command = ["c++", "-shared", f"-L{lib}", f"-L{ROS}/lib", f"-Wl,-rpath,{lib}"]
        libraries += [f"{package.name}__{FASTRTPS}" for package in self.earlier]
        whole, other = (f"{self.name}__{support}" for support in TYPE_SUPPORTS)
        # rosidl opens each type support by its own name. One library has all the code, and the
        # other and Python's extension only load it. So importing the package is enough.
        for name, target, inputs in [
            (whole, lib / f"lib{whole}.so", [*objects, *(f"-l{each}" for each in libraries)]),
            (other, lib / f"lib{other}.so", [f"-l{whole}"]),
            (self.name, self.extension, [f"-l{whole}", f"-l{other}"]),
        ]:
            target.unlink(missing_ok=True)
            named = f"-Wl,--no-as-needed,-soname,lib{name}.so"
            subprocess.run([*command, named, "-o", target, *inputs], check=True)

    def install_module(self, sources: Path) -> None:
        (self.module / "msg").mkdir(parents=True)
        (self.module / "__init__.py").touch()
        for path in (sources / "msg").glob("*.py"):
            shutil.copy(path, self.module / "msg")

    def register(self) -> None:
        index = self.prefix / "share/ament_index/resource_index"
        files = [f"msg/{name}.{suffix}" for name in self.definitions for suffix in ("idl", "msg")]
        for resource, content in {"packages": "", "rosidl_interfaces": "\n".join(files)}.items():
            (index / resource).mkdir(parents=True, exist_ok=True)
            (index / resource / self.name).write_text(content)


def compile_source(build: Path, source: Path) -> str:
    compiler = ["c++", "-std=c++17"] if source.suffix == ".cpp" else ["cc"]
    ros_headers = [ROS / "include", *(ROS / "include").iterdir()]
    headers = [build, *ros_headers, sysconfig.get_path("include"), np.get_include()]
    flags = ["-O2", "-DNDEBUG", "-fPIC", "-w", *(f"-I{folder}" for folder in headers)]
    subprocess.run([*compiler, *flags, "-c", source, "-o", f"{source}.o"], check=True)
    return f"{source}.o"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, nargs="?", help="the folder to build into")
    parser.add_argument("sources", type=Path, nargs="*", help="packages, each after those it uses")
    args = parser.parse_args()
    if sys.prefix == sys.base_prefix:
        sys.exit("run this with the Python of a virtual environment that has the ROS wheels")
    packages: list[Package] = []
    if args.prefix is None:
        modules = Path(sysconfig.get_path("platlib"))
        packages.append(Package("vision_msgs", DEFINITIONS, ROS, modules))
    for source in args.sources:
        definitions = {path.stem: path.read_text() for path in sorted(source.rglob("*.msg"))}
        prefix = args.prefix.resolve()
        packages.append(Package(source.name, definitions, prefix, prefix / "python", packages[:]))
    with tempfile.TemporaryDirectory() as folder:
        for package in packages:
            package.build(Path(folder))


if __name__ == "__main__":
    main()
