"""Build vision_msgs 4 into the running virtual environment, with ROS's own generators.

ROS comes as wheels, but vision_msgs does not. This does what its CMake build would, for the
messages that the verifier and its tests use. The result has upstream's type hashes.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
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

PACKAGE = "vision_msgs"
DEPENDENCIES = ["builtin_interfaces", "std_msgs", "geometry_msgs"]
FASTRTPS = "rosidl_typesupport_fastrtps_c"
INTROSPECTION = "rosidl_typesupport_introspection_c"
TYPE_SUPPORTS = [FASTRTPS, INTROSPECTION]

PREFIX = Path(sys.prefix)
SHARE = PREFIX / "share" / PACKAGE
MODULE = Path(sysconfig.get_path("platlib")) / PACKAGE


def write_interfaces() -> None:
    (SHARE / "msg").mkdir(parents=True)
    for name, definition in DEFINITIONS.items():
        (SHARE / f"msg/{name}.msg").write_text(definition)
        with redirect_stdout(io.StringIO()):
            rosidl_adapter.convert_to_idl(SHARE, PACKAGE, Path(f"msg/{name}.msg"), SHARE)


def generate_sources(sources: Path) -> None:
    def arguments(generator: str, output: Path = sources) -> str:
        path = sources.parent / f"{generator}.json"
        content = {
            "package_name": PACKAGE,
            "output_dir": str(output),
            "template_dir": str(PREFIX / "share" / generator / "resource"),
            "target_dependencies": [],
            "idl_tuples": [f"{SHARE}:msg/{name}.idl" for name in DEFINITIONS],
            "include_paths": [f"{name}:{PREFIX}/share/{name}" for name in DEPENDENCIES],
            "ros_interface_files": [f"{SHARE}/msg/{name}.msg" for name in DEFINITIONS],
            "type_description_tuples": [
                f"msg/{name}.idl:{SHARE}/msg/{name}.json" for name in DEFINITIONS
            ],
        }
        path.write_text(json.dumps(content))
        return str(path)

    rosidl_generator_type_description.generate_type_hash(
        arguments("rosidl_generator_type_description", SHARE)
    )
    rosidl_generator_c.generate_c(arguments("rosidl_generator_c"))
    rosidl_typesupport_c.generate_c(arguments("rosidl_typesupport_c"), TYPE_SUPPORTS)
    rosidl_typesupport_fastrtps_c.generate_typesupport_fastrtps_c(arguments(FASTRTPS))
    rosidl_typesupport_introspection_c.generate_c(arguments(INTROSPECTION))
    rosidl_generator_py.generate_py(arguments("rosidl_generator_py"), ["rosidl_typesupport_c"])

    for generator in ["rosidl_generator_c", *TYPE_SUPPORTS]:
        for template in (PREFIX / "share" / generator / "resource").glob("*visibility_*.h.in"):
            header = template.read_text().replace("@PROJECT_NAME@", PACKAGE)
            header = header.replace("@PROJECT_NAME_UPPER@", PACKAGE.upper())
            (sources / "msg" / template.stem).write_text(header)


def compile_source(build: Path, source: Path) -> str:
    compiler = ["c++", "-std=c++17"] if source.suffix == ".cpp" else ["cc"]
    ros_headers = [PREFIX / "include", *(PREFIX / "include").iterdir()]
    headers = [build, *ros_headers, sysconfig.get_path("include"), np.get_include()]
    flags = ["-O2", "-DNDEBUG", "-fPIC", "-w", *(f"-I{folder}" for folder in headers)]
    subprocess.run([*compiler, *flags, "-c", source, "-o", f"{source}.o"], check=True)
    return f"{source}.o"


def link(objects: list[str]) -> None:
    libraries = ["fastcdr", "rcutils", "rmw", "rosidl_runtime_c", "rosidl_typesupport_c"]
    libraries += ["rosidl_typesupport_fastrtps_cpp", *TYPE_SUPPORTS]
    for generator in ["rosidl_generator_c", "rosidl_generator_py", *TYPE_SUPPORTS]:
        libraries += [f"{name}__{generator}" for name in DEPENDENCIES]
    extension = MODULE / f"{PACKAGE}_s__rosidl_typesupport_c.so"
    flags = [f"-L{PREFIX}/lib", *(f"-l{name}" for name in libraries)]
    subprocess.run(["c++", "-shared", "-o", extension, *objects, *flags], check=True)
    # rosidl opens each type support by its own name; one library serves them all.
    for support in TYPE_SUPPORTS:
        alias = PREFIX / "lib" / f"lib{PACKAGE}__{support}.so"
        alias.unlink(missing_ok=True)
        alias.symlink_to(extension)


def install_module(sources: Path) -> None:
    (MODULE / "msg").mkdir(parents=True)
    (MODULE / "__init__.py").touch()
    for path in (sources / "msg").glob("*.py"):
        shutil.copy(path, MODULE / "msg")


def register() -> None:
    index = PREFIX / "share/ament_index/resource_index"
    (index / "packages" / PACKAGE).touch()
    interfaces = [f"msg/{name}.{suffix}" for name in DEFINITIONS for suffix in ("idl", "msg")]
    (index / "rosidl_interfaces" / PACKAGE).write_text("\n".join(interfaces))


def main() -> None:
    if sys.prefix == sys.base_prefix:
        sys.exit("run this with the Python of a virtual environment that has the ROS wheels")
    for earlier in (SHARE, MODULE):
        shutil.rmtree(earlier, ignore_errors=True)
    write_interfaces()
    with tempfile.TemporaryDirectory() as build, ThreadPoolExecutor(os.cpu_count()) as pool:
        sources = Path(build) / PACKAGE
        generate_sources(sources)
        install_module(sources)
        units = [*sources.rglob("*.cpp"), *sources.rglob("*.c")]
        link(list(pool.map(partial(compile_source, Path(build)), units)))
    register()


if __name__ == "__main__":
    main()
