"""Maps the top-level folders into one package, and compiles every module that imports `cython`."""

import multiprocessing
import os
import runpy
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FOLDERS = ["model", "policies", "logbook", "sim", "real", "traces", "explore", "validation"]
PACKAGES = {"tailtwin": "api"} | {f"tailtwin.{folder}": folder for folder in FOLDERS}
TREE = Path("build/tree")
CHECKED = os.environ.get("TAILTWIN_CHECKED") == "1"
C_FLAGS = [
    *(("-O1", "-g1") if CHECKED else ("-O3", "-g0")),
    *("-fno-wrapv", "-fno-math-errno"),
    "-ffp-contract=off",  # Fused multiply-adds would make a seed's result depend on the processor.
    *("-fno-tree-vectorize", "-finline-limit=2000"),  # Together, a tenth of the simulator's speed.
]
DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,
    "cdivision": True,
    "auto_pickle": False,
    "wraparound": False,
    "boundscheck": CHECKED,
}


def link_tree() -> None:
    """Lay the folders out as they are imported, which is how Cython and mypy look for them."""
    package = TREE / "tailtwin"
    package.mkdir(parents=True, exist_ok=True)
    for link in package.iterdir():
        if link.is_symlink():
            link.unlink()
    for target in [*map(Path, FOLDERS), *Path("api").glob("*.py*")]:
        (package / target.name).symlink_to(os.path.relpath(target, package))


def extension(source: Path) -> Extension:
    return Extension(
        f"tailtwin.{source.parent}.{source.stem}",
        [str(source)],
        include_dirs=[numpy.get_include()],
        library_dirs=[str(Path(numpy.__file__).parent / "random/lib")],
        libraries=["npyrandom", "m"],
        extra_compile_args=C_FLAGS,
    )


class Build(build_ext):
    def run(self) -> None:
        self.parallel = os.cpu_count()
        if self.inplace:  # An editable install would otherwise start afresh in a temporary folder.
            self.build_lib = f"build/inplace-{sys.implementation.cache_tag}"
        super().run()
        if self.inplace:
            built = {Path(self.get_ext_fullpath(module.name)).resolve() for module in self.extensions}
            for folder in FOLDERS:
                for library in Path(folder).glob("*" + self.get_ext_filename("x")[1:]):
                    if library.resolve() not in built:
                        library.unlink()
            runpy.run_path("api/freshness.py")["record"](sources + declarations)


link_tree()
modules = sorted(path for folder in FOLDERS for path in Path(folder).glob("*.py*") if path.suffix != ".pyi")
sources = [path for path in modules if path.suffix == ".pyx" or "\nimport cython\n" in path.read_text()]
declarations = sorted(path for folder in FOLDERS for path in Path(folder).glob("*.pxd"))
inner_packages = [path for folder in FOLDERS for path in Path(folder).glob("*/**/__init__.py")]
setup(
    packages=[*PACKAGES, *(".".join(["tailtwin", *path.parent.parts]) for path in inner_packages)],
    package_dir=PACKAGES,
    package_data={"": ["*.pxd", "*.pyi", "*.html", "py.typed", "libraries/**/*", "scenarios/**/*.toml"]},
    cmdclass={"build_ext": Build},
    ext_modules=[
        module
        # A module with a .pxd takes its C types from there, and its annotations are for mypy alone.
        for declared in (True, False)
        for module in cythonize(
            [extension(path) for path in sources if path.with_suffix(".pxd").exists() == declared],
            build_dir="build/c",
            quiet=True,
            include_path=[str(TREE)],
            compiler_directives=DIRECTIVES | {"annotation_typing": not declared},
            nthreads=os.cpu_count() if multiprocessing.get_start_method() == "fork" else 0,
        )
    ],
)
