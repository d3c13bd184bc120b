"""Compiler options and the cache of compiled code, in one place."""

import gc
import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.types import unliteral
from numba.extending import intrinsic
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {
    "nogil": True,  # Threads run side by side, and a Dask worker keeps its heartbeat.
    "error_model": "numpy",  # A test for division by zero would stop the vectoriser.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},  # NaN and infinity keep their meaning.
    "no_cfunc_wrapper": True,
}
primitive: Any = intrinsic  # a step written in LLVM's own instructions


class Deferred(JITCodeLibrary):
    """An inner step's code, left for the kernels that call it to optimise and to emit.

    numba does both for each function with all that it calls, so a step five calls deep would be
    compiled six times. Should numba rename these methods, it only does that again.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # It keeps a copy for the callers.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class KernelCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        """Compiling makes millions of objects, and looking for garbage took a tenth of its time."""
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


class InnerCompiler(KernelCompiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = Deferred(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


INNER_OPTIONS: dict[str, Any] = OPTIONS | {
    "no_cpython_wrapper": True,
    "_nrt": False,
    "pipeline_class": InnerCompiler,
}


def processor() -> tuple[str, str]:
    """Return the name and the features of the processor that numba compiles for."""
    config: Any = numba.config
    return (
        config.CPU_NAME or llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten()
        if config.CPU_FEATURES is None
        else config.CPU_FEATURES,
    )


def cache_folder() -> Path | None:
    """Return a writable folder unique to these sources and this processor, if there is one.

    numba's own key misses a change to a callee in another file, and two processor types
    that compile at once on a shared file system can claim the same file.
    """
    digest = hashlib.sha256(repr((numba.__version__, processor())).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("latentcube"))
    folder = root.absolute() / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


CACHE = cache_folder()


class OptionalCache(FunctionCache):
    """A cache whose faults, such as a full disk or a torn file, cost only a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            try:
                return super().load_overload(sig, target_context)
            except (EOFError, pickle.UnpicklingError):
                self.flush()  # so that the next save replaces the torn file
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function on first use, and keep the result on disk if there is room."""
    compiled: Any = numba.njit(**OPTIONS, **options, pipeline_class=KernelCompiler)(function)
    if CACHE is not None:
        # numba reads the folder when it makes a cache; other libraries keep their own setting.
        config: Any = numba.config
        theirs, config.CACHE_DIR = config.CACHE_DIR, str(CACHE)
        try:
            with suppress(RuntimeError):  # numba can write to no folder.
                cache = OptionalCache(function)
                if Path(cache.cache_path).is_relative_to(CACHE):  # Its other folders go stale.
                    compiled._cache = cache
        finally:
            config.CACHE_DIR = theirs
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates nothing, and so needs no reference counts."""
    return kernel(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Paste a step into its only caller, which spares a call with many arguments."""
    return cast(Function, numba.njit(inline="always")(function))


def tiny(function: Function) -> Function:
    """Compile an inner step so short that a call would cost more than its work."""
    return inner(function, forceinline=True)


def inner(function: Function, **options: Any) -> Function:
    """Compile a step that only kernels call and that allocates nothing.

    It needs no Python wrapper, which shortens compiling, and no reference counts, whose
    atomic updates would cost more than a small step's arithmetic.
    """
    step: Any = numba.njit(**INNER_OPTIONS, **options)(function)
    template = step.get_call_template  # It would compile anew for each constant that is passed.
    step.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return cast(Function, step)


@primitive
def short_loops(_: Any) -> Any:
    """Keep the calling function's loops rolled: they run over a few classes or features.

    Unrolled ones would spend longer on choosing a path than on their work, and compile slowly.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("optsize")

    return numba.types.none(), build
